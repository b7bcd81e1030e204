get_speaker:
  fields:
    sentence:
      required: true
      example: "{{ trigger.sentence }}"
      selector:
        text:
    satellite:
      selector:
        entity:
          filter:
            domain: assist_satellite
