blueprint:
  name: "edged: only these people may say this"
  description: >-
    Carries out a voice command for the people listed, and refuses it aloud for anyone else. The satellite then asks for
    four random digits, which a recording does not have. It needs edged in the assistant's speech-to-text.
    A cloned voice can say the digits too, so add the phone for a door, an alarm or a payment.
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
    challenge:
      name: Ask for four digits
      description: >-
        Without this, a recording of the voice passes. With it, a satellite that cannot ask questions is refused, and
        so is Assist on a phone.
      default: true
      selector:
        boolean:
    phones:
      name: Also confirm on the phone
      description: If any is listed, each person needs one. No two phones in Home Assistant may have the same name.
      default: []
      selector:
        object:
          multiple: true
          label_field: name
          fields:
            name: {label: Name as enrolled, required: true, selector: {text: {}}}
            phone: {label: Phone, required: true, selector: {device: {filter: {integration: mobile_app}}}}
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
    wording:
      name: Other wording
      collapsed: true
      input:
        question: {name: Before the digits, default: "Please say:", selector: {text: {}}}
        lockout_reply:
          name: Reply after too many failures
          default: Too many attempts have failed. Please try again later.
          selector: {text: {}}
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
  people: !input people
  challenge: !input challenge
  phones: !input phones
  question: !input question
  is_first_run: "{{ trigger.platform == 'conversation' }}"
actions:
  - if: "{{ is_first_run }}"
    then:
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
    else:
      - variables:
          answer: "{{ trigger.event.data.answer }}"
          speaker: "{{ answer.speaker }}"
          trigger: "{{ trigger.event.data.trigger }}"
  - variables:
      allowed: "{{ answer.speaker is string and answer.speaker | lower in people | map('trim') | map('lower') }}"
      phone: >-
        {% for entry in phones if entry.name | trim | lower == (answer.speaker or '') | trim | lower %}
        {{ entry.phone if loop.first else '' }}
        {% endfor %}
      # The feature 2 is START_CONVERSATION.
      can_ask: >-
        {{ trigger.satellite_id is string
           and state_attr(trigger.satellite_id, 'supported_features') | int(0) | bitwise_and(2) > 0 }}
  - choose:
      - conditions: "{{ not allowed }}"
        sequence:
          - set_conversation_response: !input refusal
      - conditions: "{{ (challenge and not can_ask) or (phones | count > 0 and not phone) }}"
        sequence:
          - set_conversation_response: !input failure
      - conditions: "{{ is_first_run and not challenge and not phone }}"
        sequence:
          - set_conversation_response: !input reply
          - sequence: !input actions
      - conditions: "{{ is_first_run }}"
        sequence:
          - if: "{{ challenge }}"
            then:
              - set_conversation_response: ""
            else:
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
      - variables:
          confirmed: false
          reason: no_answer
          entities: "{{ device_entities(device_id(sensor)) }}"
      - wait_template: "{{ not trigger.satellite_id or is_state(trigger.satellite_id, 'idle') }}"
        timeout: 10
      - if: "{{ challenge }}"
        then:
          - action: mqtt.publish
            continue_on_error: true
            data:
              topic: "edged/{{ device_attr(sensor, 'serial_number') }}/verify/request"
              payload: >-
                {{ {'id': context.id, 'speaker': answer.speaker, 'challenge': true, 'timeout_s': 45} | to_json }}
          - wait_template: >-
              {{ context.id in (entities | map('state_attr', 'challenges') | select | sum(start=[])
                 + entities | map('state_attr', 'verifications') | select | sum(start=[])) | map(attribute='id') }}
            timeout: 3
          - variables:
              prompts: >-
                {{ entities | map('state_attr', 'challenges') | select | sum(start=[])
                   | selectattr('id', 'eq', context.id) | map(attribute='prompt') | list }}
          - if: "{{ prompts | count > 0 }}"
            then:
              - action: assist_satellite.ask_question
                continue_on_error: true
                data:
                  entity_id: "{{ trigger.satellite_id }}"
                  question: "{{ question }} {{ prompts[0] }}"
                  preannounce: false
                response_variable: response
              - wait_template: >-
                  {{ context.id in entities | map('state_attr', 'verifications') | select | sum(start=[])
                     | map(attribute='id') }}
                timeout: 3
          - variables:
              reason: >-
                {{ entities | map('state_attr', 'verifications') | select | sum(start=[])
                   | selectattr('id', 'eq', context.id) | map(attribute='reason') | first | default('no_answer') }}
              confirmed: "{{ reason == 'match' }}"
          - if: "{{ confirmed and phone != '' }}"
            then:
              - action: assist_satellite.announce
                continue_on_error: true
                target: {entity_id: "{{ trigger.satellite_id }}"}
                data: {message: !input phone_reply, preannounce: false}
      - if: "{{ phone != '' and (confirmed or not challenge) }}"
        then:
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
      - choose:
          - conditions: "{{ confirmed }}"
            sequence:
              - action: assist_satellite.announce
                continue_on_error: true
                target: {entity_id: "{{ trigger.satellite_id }}"}
                data: {message: !input reply, preannounce: false}
          - conditions: "{{ reason == 'locked_out' }}"
            sequence:
              - action: assist_satellite.announce
                continue_on_error: true
                target: {entity_id: "{{ trigger.satellite_id }}"}
                data: {message: !input lockout_reply, preannounce: false}
        default:
          - action: assist_satellite.announce
            continue_on_error: true
            target: {entity_id: "{{ trigger.satellite_id }}"}
            data: {message: !input failure, preannounce: false}
