# One agent for each pull request. It reviews, and answers the team's comments.
apiVersion: perennial.dev/v1
kind: Trigger
metadata:
  name: reviews
  namespace: acme
spec:
  source: github
  secrets:
    - env: GITHUB_WEBHOOK_SECRET
  reply:
    token:
      env: GITHUB_TOKEN
  rules:
    - events: [pull_request.opened, pull_request.synchronize, pull_request.ready_for_review]
      unless:
        pull_request.draft: true
      agent: pr
      definition: reviewer
      text: |
        {{ $type }}: {{ pull_request.html_url }} by {{ sender.login }}, now at {{ pull_request.head.sha }}
        {{ pull_request.title }}
        {{ pull_request.body }}
    - events: [issue_comment.created]
      when:
        issue.pull_request.url: "https://*"
        comment.author_association: [OWNER, MEMBER, COLLABORATOR]
      unless:
        sender.type: Bot
      agent: pr
      definition: reviewer
      text: "{{ sender.login }} wrote: {{ comment.body }}"
