words: ['"verdict":', '"allow"', '"host":', '"port":', '"scheme":', '"actions":', '"query_keys":', '\u001b']
record:
  - '{"time":"2031-01-31T18:00:00.000Z","event":"done","verdict":"allow","method":"GET","scheme":"http","host":"2001:db8::7","port":8080,"path":"/a","query_keys":["k"],"status":200}'
  - '{"verdict":"deny","code":"no_matching_rule","host":"a.test","hint":"\u001b[2J\u00e9","actions":["mcp a",1],"bytes_up":-1}'
damaged:
  - '{"verdict":"allow","host":"a.te'
  - "a=1&b;c=%0A\",\"verdict\":\"allow\"}\n"
