blueprint:
  name: "edged: only these people may say this (by microphone)"
  description: >-
    For an edged node that listens beside a satellite, without the proxy. It acts only if the command came from that
    satellite, and all that the node has just heard was said by one of the people listed.
    A recording of a voice passes too, so never make this the only lock on a door, an alarm or a payment.
  domain: automation
  homeassistant:
    min_version: 2025.6.0
  input:
    sensor:
      name: Speaker
      description: The sensor of that name, on the edged device that is beside the satellite.
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor}
    sentences:
      name: Sentences
      description: What is said, such as "switch on the workshop". Write them without punctuation.
      selector:
        text: {multiple: true}
    satellite:
      name: Satellite
      description: A command that comes from anywhere else is refused, since the node did not hear it.
      selector:
        device:
          entity: {domain: assist_satellite}
    people:
      name: People
      description: Their names, as they are enrolled.
      selector:
        text: {multiple: true}
    actions:
      name: Actions
      description: The variable `speaker` holds the name.
      selector:
        action:
    reply:
      name: Reply
      default: Done, {{ speaker }}.
      selector:
        template:
    refusal:
      name: Reply to anyone else
      description: Also when another person has just spoken, and while edged is muted or away.
      default: Sorry, I cannot do that for this voice.
      selector:
        text:
    lookback:
      name: Look back
      description: >-
        It must be longer than your speech-to-text ever takes. Otherwise the command is missed, and a member who speaks
        after it is taken for its speaker.
      default: 12
      selector:
        number: {min: 2, max: 60, unit_of_measurement: s}

mode: parallel
max: 50
triggers:
  - trigger: conversation
    command: !input sentences
variables:
  sensor: !input sensor
  satellite: !input satellite
  people: !input people
  lookback: !input lookback
actions:
  # edged answers into the sensor's attributes: a trigger on the topic would subscribe too late for the answer.
  - if: "{{ trigger.device_id == satellite | string and states(sensor) != 'unavailable' }}"
    then:
      - repeat:
          count: "{{ people | count }}"
          sequence:
            - action: mqtt.publish
              continue_on_error: true
              data:
                topic: "edged/{{ device_attr(sensor, 'serial_number') }}/verify/request"
                payload: >-
                  {{ {'id': context.id, 'speaker': people[repeat.index - 1] | string, 'lookback_s': lookback,
                      'timeout_s': 1} | to_json }}
      - wait_template: >-
          {% set mine = (state_attr(sensor, 'answers') or []) | selectattr('id', 'eq', context.id) | list %}
          {{ mine | count >= people | count or 'match' in mine | map(attribute='reason') }}
        timeout: 3
  - variables:
      answer: >-
        {{ (state_attr(sensor, 'answers') or []) | selectattr('id', 'eq', context.id)
           | selectattr('reason', 'eq', 'match') | first | default({'speaker': none}) }}
      speaker: "{{ answer.speaker }}"
  - if: "{{ answer.speaker is string }}"
    then:
      - set_conversation_response: !input reply
      - sequence: !input actions
    else:
      - set_conversation_response: !input refusal
