# The secret is madeup/secret+1.
words: [madeup/secret+1, madeup/, secret+1, "%2F", '\/', "%2B", bWFkZXVwL3NlY3JldCsx, {bytes: "%89%00"}, {bytes: "%80%00"}, {bytes: "%00%01"}]
clean:
  - {bytes: "%81%05hello%82%7E%00%03abc%88%02%03%E8"}
  - {bytes: "%81%07madeup/%81%7F%00%00%00%00%00%00%00%08secret+1"}
scrubbed:
  - {bytes: "%01%07madeup/%89%0Fmadeup/secret+1%00%00%80%09secret+1."}
  - {bytes: "%81%14bWFkZXVwL3NlY3JldCsx%81%11madeup%252Fsecret+1"}
  - {bytes: "%00%00%00%00%0Fmadeup/secret+1%80%00%00%00%00"}
refused:
  - {bytes: "%C1%02hi"}
  - {bytes: "%81%82maskhi"}
