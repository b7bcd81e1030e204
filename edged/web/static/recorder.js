// Records the microphone of the browser's device.

// Noise suppression erases much of what identifies a voice, and gain control makes its level vary.
const AUDIO_CONSTRAINTS = { noiseSuppression: false, echoCancellation: false, autoGainControl: false, channelCount: 1 };
const AUDIO_BITS_PER_SECOND = 128_000;
const ANALYSIS_SAMPLES = 4096;

/** False on plain HTTP, except on localhost. */
export const canRecord = () => Boolean(navigator.mediaDevices?.getUserMedia && window.MediaRecorder);

export class Recorder {
  #stream;
  #context = new AudioContext();
  #analyser = new AnalyserNode(this.#context, { fftSize: ANALYSIS_SAMPLES });
  #mediaRecorder;
  #startTime = performance.now();

  /** Asks for the microphone, and resolves to a running recorder. */
  static async start() {
    return new Recorder(await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS }));
  }

  constructor(stream) {
    this.#stream = stream;
    this.#context.createMediaStreamSource(stream).connect(this.#analyser);
    this.#context.resume();
    this.#mediaRecorder = new MediaRecorder(stream, { audioBitsPerSecond: AUDIO_BITS_PER_SECOND });
    /** Resolves to the encoded audio after `stop`, or when the microphone goes away. */
    this.result = new Promise((resolve) => (this.#mediaRecorder.ondataavailable = ({ data }) => resolve(data)));
    this.#mediaRecorder.start();
  }

  get elapsedSeconds() {
    return (performance.now() - this.#startTime) / 1000;
  }

  /** Returns the RMS level in dBFS and the peak amplitude of the last ANALYSIS_SAMPLES. */
  measureLevel() {
    const samples = new Float32Array(ANALYSIS_SAMPLES);
    this.#analyser.getFloatTimeDomainData(samples);
    const power = samples.reduce((sum, sample) => sum + sample ** 2, 0) / samples.length;
    return {
      levelDbfs: 10 * Math.log10(power),
      peak: samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0),
    };
  }

  /** Releases the microphone. It may be called repeatedly. */
  stop() {
    if (this.#mediaRecorder.state !== "inactive") this.#mediaRecorder.stop();
    for (const track of this.#stream.getTracks()) track.stop();
    if (this.#context.state !== "closed") this.#context.close().catch(() => {}); // it may be closing already
  }
}
