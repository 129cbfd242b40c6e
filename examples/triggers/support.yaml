# One agent for each ticket.
apiVersion: perennial.dev/v1
kind: Trigger
metadata:
  name: tickets
  namespace: acme
spec:
  source: zendesk
  secrets:
    - env: ZENDESK_SIGNING_SECRET
  rules:
    - events: [ticket.created, ticket.comment_added]
      agent: ticket
      definition: support
---
# One agent for each customer, which hears from the billing service and from the team's topic of orders.
apiVersion: perennial.dev/v1
kind: Trigger
metadata:
  name: billing
  namespace: acme
spec:
  source: standard
  secrets:
    - env: BILLING_WEBHOOK_SECRET
  rules:
    - events: ["invoice.*"]
      agent: customer
      per: [data.customer_id]
      definition: account-manager
---
apiVersion: perennial.dev/v1
kind: Trigger
metadata:
  name: orders
  namespace: acme
spec:
  source: kafka
  topic: acme.orders
  since: 2026-01-01T00:00:00Z
  rules:
    - when:
        status: failed
      agent: customer
      per: [customer_id]
      definition: account-manager
    - agent: customer
      per: [customer_id]
      definition: account-manager
      mode: note
      text: "Order {{ id }} is {{ status }}."
