blueprint:
  name: "edged: do this according to who asked"
  description: >-
    Answers a voice command differently for each person. It needs edged in the assistant's speech-to-text.
    A recording of a voice passes, so guard an action with "only these people may say this" instead.
    In actions and replies, the variable `speaker` holds the name.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
  input:
    sensor:
      name: Command speaker
      description: The sensor of that name, on the edged device that gets the commands.
      selector:
        entity:
          filter: {integration: mqtt, domain: sensor}
    sentences:
      name: Sentences
      description: What is said, such as "play my music". Write them without punctuation.
      selector:
        text: {multiple: true}
    person_1:
      name: Person 1
      collapsed: false
      input:
        name_1: {name: Name, description: As it is enrolled., default: "", selector: {text: {}}}
        actions_1: {name: Actions, default: [], selector: {action: {}}}
        reply_1: {name: Reply, default: "Done, {{ speaker }}.", selector: {template: {}}}
    person_2:
      name: Person 2
      collapsed: false
      input:
        name_2: {name: Name, description: As it is enrolled., default: "", selector: {text: {}}}
        actions_2: {name: Actions, default: [], selector: {action: {}}}
        reply_2: {name: Reply, default: "Done, {{ speaker }}.", selector: {template: {}}}
    person_3:
      name: Person 3
      collapsed: true
      input:
        name_3: {name: Name, description: As it is enrolled., default: "", selector: {text: {}}}
        actions_3: {name: Actions, default: [], selector: {action: {}}}
        reply_3: {name: Reply, default: "Done, {{ speaker }}.", selector: {template: {}}}
    person_4:
      name: Person 4
      collapsed: true
      input:
        name_4: {name: Name, description: As it is enrolled., default: "", selector: {text: {}}}
        actions_4: {name: Actions, default: [], selector: {action: {}}}
        reply_4: {name: Reply, default: "Done, {{ speaker }}.", selector: {template: {}}}
    person_5:
      name: Person 5
      collapsed: true
      input:
        name_5: {name: Name, description: As it is enrolled., default: "", selector: {text: {}}}
        actions_5: {name: Actions, default: [], selector: {action: {}}}
        reply_5: {name: Reply, default: "Done, {{ speaker }}.", selector: {template: {}}}
    others:
      name: Everyone else who is enrolled
      input:
        actions: {name: Actions, default: [], selector: {action: {}}}
        reply: {name: Reply, default: "I have nothing set up for you, {{ speaker }}.", selector: {template: {}}}
    refusal:
      name: Reply to anyone else
      description: To a stranger, a typed sentence, or two people at once, and while edged is muted or away.
      default: Sorry, I could not tell who said that.
      selector:
        text:

mode: parallel
max: 50
triggers:
  - trigger: conversation
    command: !input sentences
variables:
  sensor: !input sensor
  names:
    - !input name_1
    - !input name_2
    - !input name_3
    - !input name_4
    - !input name_5
actions:
  # edged answers into the sensor's attributes: a trigger on the topic would subscribe too late for the answer.
  - if: "{{ states(sensor) != 'unavailable' }}"
    then:
      - action: mqtt.publish
        continue_on_error: true
        data:
          topic: "edged/{{ device_attr(sensor, 'serial_number') }}/command/request"
          payload: >-
            {{ {'id': context.id, 'sha256': trigger.sentence | trim | sha256, 'asker': this.entity_id,
                'satellite': trigger.satellite_id} | to_json }}
      - wait_template: "{{ context.id in (state_attr(sensor, 'answers') or []) | map(attribute='id') }}"
        timeout: 3
  - variables:
      answer: >-
        {{ (state_attr(sensor, 'answers') or []) | selectattr('id', 'eq', context.id) | first
           | default({'speaker': none, 'reason': 'no_answer'}) }}
      speaker: "{{ answer.speaker }}"
  - choose:
      - conditions: "{{ not answer.speaker }}"
        sequence:
          - set_conversation_response: !input refusal
      - conditions: "{{ answer.speaker | lower == names[0] | trim | lower }}"
        sequence:
          - set_conversation_response: !input reply_1
          - sequence: !input actions_1
      - conditions: "{{ answer.speaker | lower == names[1] | trim | lower }}"
        sequence:
          - set_conversation_response: !input reply_2
          - sequence: !input actions_2
      - conditions: "{{ answer.speaker | lower == names[2] | trim | lower }}"
        sequence:
          - set_conversation_response: !input reply_3
          - sequence: !input actions_3
      - conditions: "{{ answer.speaker | lower == names[3] | trim | lower }}"
        sequence:
          - set_conversation_response: !input reply_4
          - sequence: !input actions_4
      - conditions: "{{ answer.speaker | lower == names[4] | trim | lower }}"
        sequence:
          - set_conversation_response: !input reply_5
          - sequence: !input actions_5
    default:
      - set_conversation_response: !input reply
      - sequence: !input actions
