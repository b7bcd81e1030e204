# edged with a broker and Whisper. docs/install.md says how to start it, and what to tell Home Assistant.
services:
  edged:
    build: .
    restart: unless-stopped
    depends_on: [mosquitto, whisper]
    environment:
      EDGED_NODE: home
      EDGED_MQTT__HOST: mosquitto
      EDGED_MQTT__USERNAME: home
      EDGED_MQTT__PASSWORD: ${MQTT_PASSWORD:?put MQTT_PASSWORD in .env}
      EDGED_WYOMING__LISTEN: tcp://0.0.0.0:10300
      EDGED_WYOMING__UPSTREAM: tcp://whisper:10300
      EDGED_WYOMING__ZEROCONF: "false" # mDNS does not cross Docker's bridge network
      EDGED_WEB__LISTEN: 0.0.0.0:8099
      EDGED_REVIEW__KEEP_AUDIO: ${KEEP_AUDIO:-false}
    ports:
      # The proxy has no password, so only this machine reaches it unless .env sets ADDRESS.
      - ${ADDRESS:-127.0.0.1}:10300:10300
      - 8099:8099
    volumes: ["edged:/data"]
    ulimits: {memlock: -1} # lets the daemon keep captured speech out of swap
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?put MQTT_PASSWORD in .env}
    # A subscriber holds each message in memory, hence max_packet_size. 4 MiB leaves room for other devices' images.
    command:
      - sh
      - -ec
      - |
        umask 077
        cd "$$(mktemp -d)"
        mosquitto_passwd -b -c passwords home "$$MQTT_PASSWORD"
        printf '%s\n' 'listener 1883' "password_file $$PWD/passwords" 'max_packet_size 4194304' >mosquitto.conf
        chown -R mosquitto: .
        exec mosquitto -c mosquitto.conf
    ports: ["${ADDRESS:-127.0.0.1}:1883:1883"]

  whisper:
    image: rhasspy/wyoming-whisper
    restart: unless-stopped
    command: --model ${WHISPER_MODEL:-auto} --language ${WHISPER_LANGUAGE:-en}
    volumes: ["whisper:/data"]

volumes:
  edged:
  whisper:
