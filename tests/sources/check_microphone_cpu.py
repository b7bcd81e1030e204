"""Compares the daemon's CPU time on the virtual microphone with that on a file of the same speech.

It takes two minutes: tools/test.sh -s -n 0 tests/sources/check_microphone_cpu.py
"""

import json
import os
import sys
import time

import numpy as np

from edged.audio import RATE_HZ
from edged_tools.bench.processes import measure_process
from tests.support.audio import join_clips, write_wav

SPEAKERS = {"john-1": "Bob", "ljspeech-1": "Ann", "john-2": "Bob", "ljspeech-2": "Ann"}
REPEAT_COUNT = 2
OPEN_DELAY_S = 1.0  # for PortAudio to open the device


def test_microphone_cpu_time_against_a_file(enrolled_store, microphone, tmp_path):
    samples = join_clips(*list(SPEAKERS) * REPEAT_COUNT)
    padded = np.r_[np.zeros(round(OPEN_DELAY_S * RATE_HZ), np.float32), samples]
    file_arguments = ["--input", str(write_wav(tmp_path / "speech.wav", padded))]

    def play_speech():
        time.sleep(OPEN_DELAY_S)
        microphone.send_audio(samples)

    def measure_cpu_ms_per_s(*arguments, on_ready=None):
        command = [sys.executable, "-m", "edged", "run", "--no-mqtt", "--json", *arguments]
        usage = measure_process(command, os.environ | microphone.env, on_ready=on_ready)
        speakers = [json.loads(line)["speaker"] for line in usage.output.splitlines() if line.startswith("{")]
        assert speakers == [*SPEAKERS.values()] * REPEAT_COUNT
        return 1000 * usage.listening_cpu_s * RATE_HZ / len(padded)

    microphone.plug_in()
    microphone_ms = measure_cpu_ms_per_s(on_ready=play_speech)
    print(f"\nthe microphone: {microphone_ms:.1f} ms of CPU per second of audio")
    for label, flags in (("in real time", ["--realtime"]), ("flat out", [])):
        file_ms = measure_cpu_ms_per_s(*file_arguments, *flags)
        print(f"the file, {label}: {file_ms:.1f} ms; the microphone takes {microphone_ms / file_ms:.2f} times that")
