version: 1
command: gemini
providers: [gemini]
endpoints:
  - host: generativelanguage.googleapis.com
    allow:
      - POST /v1beta/models/*:streamGenerateContent
      - POST /v1beta/models/*:generateContent
      - POST /v1beta/models/*:countTokens
files:
  .gemini/settings.json: |
    {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
     "tools": {"sandbox": false}}
