version: 1
description: Slack's Web API and private files, with a bot token
hosts: [slack.com, www.slack.com, files.slack.com]
attach: bearer
other_slots: [{query: token}, {form: token, request: ANY /api/**}]
env: [SLACK_BOT_TOKEN]
placeholder: "xoxb-keyweir-{alnum:32}"
capture:
  - {request: ANY /api/oauth.*, fields: [access_token, bot_access_token, refresh_token, token, new_token]}
  - {request: ANY /api/openid.connect.token, fields: [access_token, refresh_token, id_token]}
  - {request: ANY /api/tooling.tokens.rotate, fields: [token, refresh_token]}
blank:
  - {request: ANY /api/rtm.*, fields: [enterprise_mdm_token]}
issuing:
  - ANY /api/apps.manifest.create
  - ANY /api/apps.auth.external.get
