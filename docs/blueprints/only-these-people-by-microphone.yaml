blueprint:
  name: "edged: only these people may say this (by microphone)"
  description: >-
    For an edged node that listens beside a satellite, without the proxy. It acts only if the command came from that
    satellite, all that the node has just heard was said by one of the people listed, and that person confirms it on
    their phone. The phone is required: a recording of the voice passes, and the node cannot check spoken digits.
  domain: automation
  homeassistant:
    min_version: 2025.10.0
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
    phones:
      name: Phones
      description: Each person needs one. No two phones in Home Assistant may have the same name.
      selector:
        object:
          multiple: true
          label_field: name
          fields:
            name: {label: Name as enrolled, required: true, selector: {text: {}}}
            phone: {label: Phone, required: true, selector: {device: {filter: {integration: mobile_app}}}}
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
    wording:
      name: Other wording
      collapsed: true
      input:
        phone_reply: {name: Pointer to the phone, default: Please confirm on your phone., selector: {text: {}}}
        confirm_title: {name: Button that confirms, default: Confirm, selector: {text: {}}}
        deny_title: {name: Button that denies, default: Deny, selector: {text: {}}}
        failure:
          name: Reply without a confirmation
          default: Sorry, I could not confirm that it is you.
          selector: {text: {}}

mode: parallel
max: 50
triggers:
  - trigger: conversation
    command: !input sentences
  # A second run does the rest, because speaking on a satellite cancels its pipeline and the run that it waits for.
  - trigger: event
    event_type: edged_confirmation_requested
conditions: "{{ trigger.platform == 'conversation' or trigger.event.data.automation == this.entity_id }}"
variables:
  sensor: !input sensor
  satellite: !input satellite
  people: !input people
  lookback: !input lookback
  phones: !input phones
  is_first_run: "{{ trigger.platform == 'conversation' }}"
actions:
  - if: "{{ is_first_run }}"
    then:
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
    else:
      - variables:
          answer: "{{ trigger.event.data.answer }}"
          speaker: "{{ answer.speaker }}"
          trigger: "{{ trigger.event.data.trigger }}"
  - variables:
      phone: >-
        {% for entry in phones if entry.name | trim | lower == (answer.speaker or '') | trim | lower %}
        {{ entry.phone if loop.first else '' }}
        {% endfor %}
  - choose:
      - conditions: "{{ answer.speaker is not string }}"
        sequence:
          - set_conversation_response: !input refusal
      - conditions: "{{ not phone }}"
        sequence:
          - set_conversation_response: !input failure
      - conditions: "{{ is_first_run }}"
        sequence:
          - set_conversation_response: !input phone_reply
          - event: edged_confirmation_requested
            event_data:
              automation: "{{ this.entity_id }}"
              answer: "{{ answer }}"
              trigger:
                sentence: "{{ trigger.sentence }}"
                slots: "{{ trigger.slots }}"
                details: "{{ trigger.details }}"
                device_id: "{{ trigger.device_id }}"
                satellite_id: "{{ trigger.satellite_id }}"
    default:
      - action: "notify.{{ ('mobile_app_' ~ device_attr(phone, 'name')) | slugify }}"
        continue_on_error: true
        data:
          message: "“{{ trigger.sentence | trim }}”"
          data:
            tag: "{{ context.id }}"
            ttl: 0
            priority: high
            actions:
              - {action: "CONFIRM_{{ context.id }}", title: !input confirm_title, authenticationRequired: true}
              - {action: "DENY_{{ context.id }}", title: !input deny_title}
      - wait_for_trigger:
          - trigger: event
            event_type: mobile_app_notification_action
            event_data: {action: "CONFIRM_{{ context.id }}"}
            id: confirm
          - trigger: event
            event_type: mobile_app_notification_action
            event_data: {action: "DENY_{{ context.id }}"}
        timeout: 60
      - variables:
          confirmed: "{{ wait.trigger is not none and wait.trigger.id == 'confirm' }}"
      - if: "{{ confirmed }}"
        then:
          - sequence: !input actions
      - condition: "{{ trigger.satellite_id is string }}"
      - wait_template: "{{ not trigger.satellite_id or is_state(trigger.satellite_id, 'idle') }}"
        timeout: 10
      - if: "{{ confirmed }}"
        then:
          - action: assist_satellite.announce
            continue_on_error: true
            target: {entity_id: "{{ trigger.satellite_id }}"}
            data: {message: !input reply, preannounce: false}
        else:
          - action: assist_satellite.announce
            continue_on_error: true
            target: {entity_id: "{{ trigger.satellite_id }}"}
            data: {message: !input failure, preannounce: false}
