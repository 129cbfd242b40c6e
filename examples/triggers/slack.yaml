# One agent for each thread in which the app is mentioned, and one for each person who writes to it directly.
apiVersion: perennial.dev/v1
kind: Trigger
metadata:
  name: helpdesk
  namespace: acme
spec:
  source: slack
  secrets:
    - env: SLACK_SIGNING_SECRET
  reply:
    token:
      env: SLACK_BOT_TOKEN
  rules:
    - events: [message]
      when:
        event.channel_type: im
      agent: dm
      per: [event.channel]
      definition: helper
      text: "{{ event.text }}"
    - events: [app_mention]
      agent: thread
      definition: helper
      text: "{{ event.user }}: {{ event.text }}"
