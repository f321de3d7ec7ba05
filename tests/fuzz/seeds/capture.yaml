words: ['"access_token":', '"refresh_token":', '"grant":', '"value":', '"expires_in":', "&access_token=", "[", "%5F", '\u005f', "null", {bytes: "%EF%BB%BF"}]
sealed:
  - <a><access_token>madeup-issued-1</x&access_token=n></a>
  - <?xml version="1.0"?><a><x:access_token k="v">madeup-issued-1</x:access_token><b/></a>
  - '{"access_token": "madeup-issued-1", "expires_in": 3600.5, "a": [{"Refresh_Token": "madeup\/issued-2"}]}'
  - '{"grant": {"value": "made.eyJleHAiOjF9.up"}, "access\u005ftoken": null}'
  - access_token=madeup%2Dissued+1&user[refresh_token]=madeup-issued-2&expires_in=60
unchanged: ['{"error": "access_token", "value": 1}']
withheld:
  - <a><access_token><![CDATA[madeup-issued-1]]></access_token></a>
  - '{"access_token": "madeup-issued-1", "access_token": "madeup-issued-2"}'
  - '{"access_token": ["madeup-issued-1"]}'
