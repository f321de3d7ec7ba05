#include "sandbox-adapters/stripping.hpp"

#include <random>

#include "base/text.hpp"
#include "support/catch.hpp"

namespace keyweir {
namespace {

TEST_CASE("settings lose their tokens and nothing else") {
  const std::string plain =
      "[branch \"token=1\"]\r\n\turl = ssh://git@a.test/b\n_authToken=${NPM_TOKEN}\nalways-auth=true";
  CHECK(without_credentials(plain) == plain);
  CHECK(without_credentials("a=1\n//a.test/:_AUTH=MARK\n  npmAuthToken: MARK\n; _password = MARK\nb=2") ==
        "a=1\n\n\n\nb=2");
}

TEST_CASE("a token goes however its tool writes it, and the rest of a table stays") {
  const auto [line, clean] = GENERATE(table<std::string, std::string>({
      {R"(registry = { url = "https://a.test", token = "MA RK" })",
       R"(registry = { url = "https://a.test", token = "" })"},
      {"org = {token='', password='MARK', url='b'}", "org = {token='', password='', url='b'}"},
      {"  a: {npmAuthToken: MARK, b: c}\r", "  a: {npmAuthToken: , b: c}\r"},
      {R"(helper = "!f() { echo \"password=MARK\"; }; f")", R"(helper = "!f() { echo \"password=\"; }; f")"},
      {"url = https://a.test/?access_token=MARK&b=c", "url = https://a.test/?access_token=&b=c"},
      {"login=hf_MARK.MARK.MARK.MARK", "login="},
      {R"("//a.test/:_authToken" "MARK")", ""},
      {"gpr.key=MARK", ""},
      {R"(a = { password = "{MARK}", token = "#MARK" })", R"(a = { password = "", token = "" })"},
      {"npmAuthToken:\n# old\n  MARK\n# kept", "\n\n\n# kept"},
      {R"(clientSecret={"auth_uri":"https://a.test","value":"MARK"})", ""},
      {R"(a="hf_MARK.MARK.MARK.MARK MARK")", R"(a="")"},
      {"a=b,hf_MARK.MARK.MARK.MARK", "a=b,"},
      {"storePassword=12.05.1990", ""},
      {"keyPassword=739184*", ""},
      {"tokenizationKey=MARK", ""},
      {"npmAuthToken:\n  # MARK", "\n"},
      {"smtpPass = MARK", ""},
      {"signingInMemoryKey=MARK", ""},
      {"signing.gnupg.passphrase=MARK", ""},
      {"password=123456", ""},
      {"bypassSecret=MARK", ""},
      {"//tokenize.test/:_authToken=MARK", ""},
      {"@a:_authToken=MARK", ""},
      {R"(key="BEGIN MADE-UP PRIVATE KEY\nMARK")", ""},
      {R"(a = !curl -H "Authorization: Bearer hf_MARK.MARK.MARK.MARK" b)",
       R"(a = !curl -H "Authorization: Bearer " b)"},
      {"# hf_MARK.MARK.MARK.MARK is old", "#  is old"},
      {R"(npmAuthToken: "${A:-hf_MARK.MARK.MARK.MARK}")", R"(npmAuthToken: "${A:-}")"},
      {R"("@secretlab" = { url = "https://a.test", token = "MARK" })",
       R"("@secretlab" = { url = "https://a.test", token = "" })"},
      {R"(secretlab = { url = "https://a.test", token = "MARK" })",
       R"(secretlab = { url = "https://a.test", token = "" })"},
      {R"("//a.test/:_authToken" MARK)", ""},
      {"_authToken MARK==", ""},
      {"repoPassword:MARK", ""},
      {R"(a = { password = "MA\"RK", b = "c" })", R"(a = { password = "", b = "c" })"},
      {R"(helper = "!echo password=\"MA RK\"; true")", R"(helper = "!echo password=\"\"; true")"},
      {"helper = \"!f() { \\\n echo password=MARK; \\\n}; f\"",
       "helper = \"!f() { \\\n echo password=; \\\n}; f\""},
      {R"([http "https://a.test/]"] extraHeader = X: MARK)", R"([http "https://a.test/]"])"},
  }));
  CHECK(without_credentials(line) == clean);
  const std::string harmless = R"(@secretlab:registry=https://a.test
"@secretlab:registry" "https://a.test"
org = { token = "$TOKEN" }
remote = sk-fork
remote = ops_infrastructure
hooksPath = ops_scripts/git-hooks2
leaks = "!f() { git grep \"$1\"; }; f password="
extra-index-url =
  https://secretlab.test:8443/simple
npmScopes:
  secretlab:
    npmRegistryServer: https://a.test
  secrets: # ours
    # and theirs
    npmRegistryServer: https://a.test
"@secretlab" = "https://a.test"
    js-tokens: "^4"
    jsonwebtoken: "*"
    a: {js-tokens: ">=4.0.1", b: c}
tokenizers = [
  "a",
]
proxyBypass=a.test
merge = refs/heads/sk-1234-fix-the-build
merge = refs/heads/token-fix
fetch = +refs/heads/secret:refs/remotes/a/secret)";
  CHECK(without_credentials(harmless) == harmless);
}

TEST_CASE("a token goes whole and its neighbours stay, over any number of lines and with either line end") {
  const std::array<std::string, 13> tokens{"npmAuthToken:\n  # from: MARK\n  MARK\n",
                                           "npmAuthToken: \"MARK\n  MARK\"\n",
                                           "tokens = [\n  'MARK',\n]\n",
                                           "tokens = ['MARK',\n'MARK']\n",
                                           "signing.key=MARK\\n\\\n  MARK\\\nMARK\n",
                                           "npmAuthToken: >-\n  MARK\n\n  MARK: MARK\n",
                                           "npmAuthToken: |\n  MARK\n",
                                           "npmAuthToken:\n  MARK=\n",
                                           "npmAuthToken: # note\n  \"MARK\"\n",
                                           "token = \"\"\"\nMARK\nMARK\"\"\"\n",
                                           "token = 'MARK'\n",
                                           "repoToken\tMARK\\\\\n",
                                           "[a] password = \"MARK \\\n\tMARK\"\n"};
  const std::array<std::string, 5> neighbours{"KEPT=1\n", "[KEPT]\n\ta = b\n", "KEPT:\n  a: b\n", "# KEPT\n",
                                              "KEPT = \"a \\\n b\"\n"};
  std::mt19937 random(11);
  for (int round = 0; round < 2000; ++round) {
    const std::string_view line_end = random() % 2 == 0 ? "\n" : "\r\n";
    const auto saved = [&](std::string_view lines) {
      std::string text;
      for (const char c : lines) text += c == '\n' ? line_end : std::string_view(&c, 1);
      return text;
    };
    std::string text;
    std::vector<std::string> kept;
    for (int i = 0; i < 6; ++i) {
      text += random() % 2 == 0 ? saved(tokens.at(random() % tokens.size()))
                                : kept.emplace_back(saved(neighbours.at(random() % neighbours.size())));
    }
    const std::string clean = without_credentials(text);
    CAPTURE(text, clean);
    REQUIRE_FALSE(contains(clean, "MARK"));
    std::size_t at = 0;
    for (const std::string& neighbour : kept) {
      REQUIRE((at = clean.find(neighbour, at)) != std::string::npos);
      at += neighbour.size();
    }
  }
}

TEST_CASE("stripping any text only takes characters away") {
  const std::array<std::string, 20> pieces{"hf_MARK.MARK.MARK.MARK",
                                           "1.",
                                           ",",
                                           "{",
                                           "token",
                                           "=",
                                           ": ",
                                           ":",
                                           " ",
                                           "\"",
                                           "'",
                                           "\\",
                                           "\n",
                                           "\r",
                                           "[",
                                           "]",
                                           ">",
                                           "#",
                                           "\"\"\"",
                                           "a"};
  std::mt19937 random(13);
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (auto count = random() % 12; count > 0; --count) text += pieces.at(random() % pieces.size());
    CAPTURE(text);
    std::size_t at = 0;
    for (const char c : without_credentials(text)) REQUIRE((at = text.find(c, at) + 1) != 0);
  }
}

}  // namespace
}  // namespace keyweir
