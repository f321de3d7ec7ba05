version: 1
description: Stripe's API and file uploads
hosts: [api.stripe.com, files.stripe.com]
attach: bearer
other_slots: [{query: key}]
env: [STRIPE_API_KEY, STRIPE_SECRET_KEY]
placeholder: "sk_keyweir_{alnum:32}"
# A payment's `client_secret` is meant for the customer's browser, and passes.
issuing:
  - POST /v1/ephemeral_keys
  - POST /v1/terminal/connection_tokens
  - POST /v1/account_sessions
  - POST /v1/customer_sessions
  - POST /v1/accounts/*/login_links
  - POST /v*/**/account_links
  - POST /v2/billing/meter_event_session
  - POST /v2/core/claimable_sandboxes
  - POST /oauth/token
  - POST /v1/oauth/token
blank:
  - {request: [ANY /v1/webhook_endpoints/**, ANY /v1/ephemeral_keys/**], fields: [secret]}
  - {request: ANY /v2/core/event_destinations/**, fields: [signing_secret]}
  - {request: ANY /v1/apps/secrets/**, fields: [payload]}
