words: [keyweir-withheld, "://", "me:word@", "${A}", "export ", "\f", "-----BEGIN PRIVATE KEY-----", --token, '"env":', '"args":',
  npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8]
other:
  - "notes.txt\nnpm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8 eyJa.eyJb.c"
generated:
  - ".npmrc\n//r.test/:npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8\n//r.test/:_authToken:npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8\n"
  - ".env\nnpm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8KEY=npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8\n"
  - ".env\nA='two\nlines' # note\nB=npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8\nC=\"open"
  - ".yarnrc\n\"@a:registry\" \"https://me:word@a.test\"\n"
  - "pip.conf\n[global]\nextra-index-url =\n  https://me:word@a.test\n  https://b.test\n"
  - "gradle.properties\na = b \\\n  c\n"
applied:
  - ".env\nPORT=1\nKEY=npm_a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8\n\fPORT=2\nKEY=keyweir-withheld\n"
  - ".npmrc\n//r.test/:_authToken=word\nomit[]=dev\n\fomit[]=peer\nsave-exact=true\n"
  - ".yarnrc.yml\nnodeLinker: pnp\nnpmAuthToken: word\n\fnodeLinker: node-modules\n"
  - ".cargo/config.toml\n[registries.a]\ntoken = 'word'\n[build]\njobs = 2\n\f[build]\njobs = 4\n"
  - ".mcp.json\n{\"mcpServers\": {\"a\": {\"args\": [\"--token\", \"word\"]}}}\f{\"mcpServers\": {\"a\": {\"args\": [\"-y\", \"--token\", \"keyweir-withheld\"]}}}"
refused:
  - ".env\nA=1\n\fkeyweir-withheld=1\n"
  - ".env\nDB=mysql://app:word@db/app\n\fDB=mysql://app@elsewhere/app\n"
  - ".env\nKEY=word\n\fCOLOUR=keyweir-withheld\n"
  - ".claude/settings.json\n{\"apiKeyHelper\": \"echo word\"}\f{\"apiKeyHelper\": \"true\"}"
