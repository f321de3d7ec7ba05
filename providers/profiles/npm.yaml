version: 1
description: An npm registry, whose host you give
attach: bearer
env:
  NPM_TOKEN: "{placeholder}"
  NODE_AUTH_TOKEN: "{placeholder}"
  NPM_CONFIG_GLOBALCONFIG: "{home}/.npmrc"
placeholder: "npm_keyweir{alnum:29}"
files:
  .npmrc: |
    //{host}/:_authToken={placeholder}
capture:
  - {request: PUT /**/-/user/org.couchdb.user*/**, fields: [token]}
  - {request: GET /**/-/v1/done/**, fields: [token]}
  - {request: POST /**/-/npm/v1/tokens, fields: [token]}
  - {request: POST /-/npm/v1/oidc/token/exchange/**, fields: [token]}
blank:
  - {request: ANY /**/-/npm/v1/hooks/**, fields: [secret]}
issuing:
  - POST /**/-/npm/v1/user  # turning on two-factor authentication answers with its seed and recovery codes
