blueprint:
  name: "edged: only these people may say this"
  description: >-
    Carries out a voice command for the people listed, and refuses it aloud for anyone else. It needs edged's proxy as
    the assistant's speech-to-text.
    A recording of a voice passes too, so never make this the only lock on a door, an alarm or a payment.
  domain: automation
  homeassistant:
    min_version: 2025.6.0
  input:
    sensor:
      name: Command speaker
      description: The sensor of that name, on the edged device that runs the proxy.
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor}
    sentences:
      name: Sentences
      description: What is said, such as "switch on the workshop". Write them without punctuation.
      selector:
        text: {multiple: true}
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
      description: Also to a typed sentence, or two people at once, and while edged is muted or away.
      default: Sorry, I cannot do that for this voice.
      selector:
        text:

mode: parallel
max: 50
triggers:
  - trigger: conversation
    command: !input sentences
variables:
  sensor: !input sensor
  people: !input people
actions:
  # edged answers into the sensor's attributes: a trigger on the topic would subscribe too late for the answer.
  - if: "{{ states(sensor) != 'unavailable' }}"
    then:
      - action: mqtt.publish
        continue_on_error: true
        data:
          topic: "edged/{{ device_attr(sensor, 'serial_number') }}/command/request"
          payload: >-
            {{ {'id': context.id, 'sha256': trigger.sentence | trim | sha256, 'asker': this.entity_id} | to_json }}
      - wait_template: "{{ context.id in (state_attr(sensor, 'answers') or []) | map(attribute='id') }}"
        timeout: 3
  - variables:
      answer: >-
        {{ (state_attr(sensor, 'answers') or []) | selectattr('id', 'eq', context.id) | first
           | default({'speaker': none, 'reason': 'no_answer'}) }}
      speaker: "{{ answer.speaker }}"
  - if: "{{ answer.speaker is string and answer.speaker | lower in people | map('trim') | map('lower') }}"
    then:
      - set_conversation_response: !input reply
      - sequence: !input actions
    else:
      - set_conversation_response: !input refusal
