configuration:
  upstream:
    name: Speech-to-text server
    description: >-
      The Wyoming server behind edged's proxy, as tcp://HOST:PORT. The Whisper app is tcp://core-whisper:10300. Write
      "none" if you use the edged integration instead, or only the microphone or cameras.
  microphone:
    name: Microphone
    description: Also listen all the time to a microphone on this machine. Choose it under Audio, below.
  cameras:
    name: Cameras
    description: Cameras to listen to all the time. Each becomes a device with its own mute switch.
    fields:
      name:
        name: Name
        description: Where it is, such as "Porch".
      url:
        name: Address
        description: rtsp://USER:PASSWORD@HOST:PORT/PATH
      ca_file:
        name: Certificate file
        description: >-
          For an rtsps camera with a self-signed certificate: the name of that certificate's PEM file, in this app's
          directory under app_configs.
      tls_verify:
        name: Verify the certificate
        description: >-
          An rtsps camera's certificate is verified unless this is saved as off (tls_verify: false). Without the check,
          anyone on your network can pose as the camera.
  model:
    name: Model
    description: >-
      "auto" takes campplus, which makes the fewest errors, if this machine can run it well, and downloads it once
      (28 MB). "hybrid" is lighter and needs no download. Nobody has to enroll again after a change.
  adaptation:
    name: Learn by listening
    description: Learns how each enrolled person sounds in your home, and so names more commands. It keeps no audio.
  keep_audio:
    name: Keep recent audio
    description: >-
      Keeps the latest commands in memory, never on disk, so that you can play them on the page and say who spoke.
      Turn it on to teach voices through your satellites.
  speaker_only:
    name: The speaker's words only
    description: The proxy cuts other voices, such as a television, out of each command before it is transcribed.
  members_only:
    name: Members only
    description: >-
      The proxy drops every command that gets no name. That includes some of each member's, and all of them
      while edged is muted.
  name_before_text:
    name: The name before the text
    description: >-
      The proxy starts each transcript with "Alice: " or "unknown: ". It breaks the built-in sentences and the
      blueprints, so for an LLM agent use the edged integration instead.
