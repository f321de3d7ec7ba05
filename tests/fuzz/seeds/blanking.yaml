words: ['"token"', '\u0074', '\"', ": ", "token=", "%74", "--b\r\n", "name=", "\r\n\r\n", "#"]
blanked:
  - '[{"a": "\"token\": \"kept\"", "Token" : "made\"up\\", "b": {"\u0074oken": "madeup", "token": null}}]'
cleaned:
  - a=1;%74oken=madeup&token[]=madeup&my_token=kept
  - "--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nmadeup\r\n--b--\r\n"
aliased: ["{ a { other: token } }"]
unchanged: ['{"tokens": "token", "token": ""}', "{ a { token } }"]
