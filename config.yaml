# The Home Assistant app. It is built from the Dockerfile beside it, and DOCS.md is its manual.
name: edged
version: "0.3.0"
slug: edged
description: Knows who gave each voice command
arch: [aarch64, amd64]
init: false # the image has its own
services: ["mqtt:need"]
discovery: [edged, wyoming]
ingress: true
ingress_stream: true
panel_icon: mdi:account-voice
panel_admin: true
supervisor_api_tcp: false # the app uses its Unix socket, and needs no token
audio: true
map: # for cameras' certificates; not ssl, which also holds Home Assistant's private key
  - {type: app_config, read_only: true}
ulimits:
  memlock: -1 # lets the daemon keep overheard speech out of swap
backup_exclude: [store/cache, store/models, store/control.sock]
options:
  upstream: tcp://core-whisper:10300
  microphone: false
  cameras: []
  model: auto
  adaptation: true
  keep_audio: false
  speaker_only: false
  members_only: false
  name_before_text: false
schema:
  upstream: str
  microphone: bool
  cameras:
    - name: str(1,64)
      url: password
      ca_file: str?
      tls_verify: bool?
  model: list(auto|campplus|hybrid)
  adaptation: bool
  keep_audio: bool
  speaker_only: bool
  members_only: bool
  name_before_text: bool
