#include "model.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>

namespace model {
namespace {

using Words = std::vector<std::string>;

// Marks that no test's text holds.
constexpr char data_slash = '\x1e';
constexpr char star = '\x1f';

Words cut(const std::string& text, const std::string& separators) {
  Words words(1);
  for (const char c : text) {
    if (separators.find(c) == std::string::npos) {
      words.back() += c;
    } else {
      words.emplace_back();
    }
  }
  return words;
}

std::string swapped(std::string text, char from, char to) {
  std::replace(text.begin(), text.end(), from, to);
  return text;
}

std::string upper(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

std::string decoded(const std::string& text, char slash) {
  std::string result;
  const auto is_hex = [&](std::size_t i) { return i < text.size() && std::isxdigit(text[i] & 0xff) != 0; };
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && is_hex(i + 1) && is_hex(i + 2)) {
      result += swapped({static_cast<char>(std::stoi(text.substr(i + 1, 2), nullptr, 16))}, '/', slash);
      i += 2;
    } else {
      result += text[i];
    }
  }
  return result;
}

// A star takes any bytes but `barred`, or `barred_at_end` if it is the last thing.
bool glob(std::string_view pattern, std::string_view text, std::string_view barred = {},
          std::string_view barred_at_end = {}) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] != star) {
    return !text.empty() && text[0] == pattern[0] &&
           glob(pattern.substr(1), text.substr(1), pattern[0] == ';' ? barred_at_end : barred, barred_at_end);
  }
  if (glob(pattern.substr(1), text, barred, barred_at_end)) return true;
  return !text.empty() && (pattern.size() == 1 ? barred_at_end : barred).find(text[0]) == std::string::npos &&
         glob(pattern, text.substr(1), barred, barred_at_end);
}

// Two stars take any number of words.
template <class Same>
bool words_match(std::span<const std::string> pattern, std::span<const std::string> words, Same same) {
  if (pattern.empty()) return words.empty();
  if (pattern[0] == std::string(2, star)) {
    return words_match(pattern.subspan(1), words, same) ||
           (!words.empty() && words_match(pattern, words.subspan(1), same));
  }
  return !words.empty() && same(pattern[0], words[0]) &&
         words_match(pattern.subspan(1), words.subspan(1), same);
}

bool host_matches(const std::string& pattern, const std::string& host) {
  Words labels = cut(swapped(pattern, '*', star), ".");
  if (labels[0].size() == 2 && labels[0][0] == star) labels.insert(labels.begin(), std::string(1, star));
  return words_match(labels, cut(host, "."), [](const auto& a, const auto& b) { return glob(a, b); });
}

std::string as_pattern(const std::string& text, char slash) {
  return decoded(swapped(text, '*', star), slash);
}

bool path_matches_narrowly(const std::string& rule, const std::string& path) {
  const auto same = [](const std::string& pattern, const std::string& segment) {
    if (pattern == std::string(1, star) && (segment.empty() || segment[0] == ';')) return false;
    return glob(pattern, segment, std::string{data_slash, ';'}, std::string{data_slash});
  };
  return words_match(cut(as_pattern(rule, data_slash), "/"), cut(decoded(path, data_slash), "/"), same);
}

// Each `%2F` is data or a separator, on its own.
Words slash_readings(const std::string& path) {
  Words readings{""};
  for (const char c : path) {
    for (std::size_t i = 0, count = readings.size(); i < count; ++i) {
      if (c == data_slash) readings.push_back(readings[i] + '/');
      readings[i] += c;
    }
  }
  return readings;
}

// Each segment is whole or ends at one of its semicolons, and if it is then empty, it counts or not.
std::set<Words> segment_readings(const std::string& path) {
  std::set<Words> readings{{}};
  for (const std::string& segment : cut(path.substr(1), "/")) {
    std::set<Words> longer;
    for (std::size_t size = 0; size <= segment.size(); ++size) {
      if (size < segment.size() && segment[size] != ';') continue;
      for (Words words : readings) {
        if (size == 0) longer.insert(words);
        words.push_back(segment.substr(0, size));
        longer.insert(words);
      }
    }
    readings = longer;
  }
  return readings;
}

std::set<Words> broad_paths(const std::string& path) {
  std::set<Words> all;
  const std::string once = decoded(path, data_slash);
  for (const std::string& text : std::set{once, decoded(once, data_slash)}) {
    for (const std::string& reading : slash_readings(upper(text))) all.merge(segment_readings(reading));
    if (!text.starts_with("//")) continue;
    // To a URL parser, the first name is then a host.
    const std::size_t end = text.find('/', text.find_first_not_of('/'));
    for (const std::string& reading :
         slash_readings(end == std::string::npos ? "/" : upper(text.substr(end))))
      all.merge(segment_readings(reading));
  }
  return all;
}

bool path_matches_broadly(const std::string& rule, const std::set<Words>& paths) {
  std::string plain;
  for (const std::string& segment : cut(rule, "/")) plain += "/" + cut(segment, ";")[0];
  for (const std::string& reading : slash_readings(upper(as_pattern(plain, data_slash)))) {
    Words pattern = cut(reading, "/");
    std::erase(pattern, "");
    for (const Words& path : paths) {
      if (words_match(pattern, path, [](const auto& a, const auto& b) { return glob(a, b); })) return true;
    }
  }
  return false;
}

enum Way : unsigned { semicolons = 1, pluses = 2, brackets = 4, twice = 8, ways_once = 8, all_ways = 16 };

std::multimap<std::string, std::string> parameters(const std::string& query, unsigned way) {
  const auto read = [&](const std::string& raw) {
    const std::string once = decoded((way & pluses) != 0 ? swapped(raw, '+', ' ') : raw, '/');
    return (way & twice) != 0 ? decoded(once, '/') : once;
  };
  std::multimap<std::string, std::string> result;
  for (const std::string& pair : cut(query, (way & semicolons) != 0 ? "&;" : "&")) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    std::string key = read(pair.substr(0, equals));
    if ((way & brackets) != 0 && key.ends_with("[]")) key.resize(key.size() - 2);
    result.emplace(key, equals == std::string::npos ? "" : read(pair.substr(equals + 1)));
  }
  return result;
}

bool query_matches(const Rule& rule, const std::string& query, unsigned way) {
  const auto given = parameters(query, way);
  for (const auto& [key, pattern] : parameters(swapped(rule.query, '*', star), way & (pluses | brackets))) {
    std::size_t matching = 0;
    for (const auto& [given_key, value] : given) matching += given_key == key && glob(pattern, value) ? 1 : 0;
    if (matching == 0 || (!rule.deny && matching < given.count(key))) return false;
  }
  return true;
}

bool query_matches(const Rule& rule, const std::string& query) {
  unsigned matching = 0;
  for (unsigned way = 0; way < (rule.deny ? all_ways : ways_once); ++way) {
    matching += query_matches(rule, query, way) ? 1 : 0;
  }
  return rule.deny ? matching > 0 : matching == ways_once;
}

std::set<std::string> methods_of(const asking::Question& question, const std::string& query) {
  std::set<std::string> methods{question.method};
  const auto add = [&](const std::string& list) {
    for (std::string method : cut(list, ",")) {
      method.erase(0, method.find_first_not_of(" \t\r\n"));
      methods.insert(method.erase(method.find_last_not_of(" \t\r\n") + 1));
    }
  };
  const std::set<std::string> names{"X-HTTP-METHOD-OVERRIDE", "X-HTTP-METHOD", "X-METHOD-OVERRIDE"};
  for (const auto& [name, value] : question.headers) {
    if (names.contains(upper(name))) add(value);
  }
  for (unsigned way = 0; way < all_ways; ++way) {
    for (const auto& [key, value] : parameters(query, way)) {
      if (upper(key) == "_METHOD") add(value);
    }
  }
  methods.erase("");
  return methods;
}

bool covers(const Rule& rule, const std::string& method) {
  return std::any_of(rule.methods.begin(), rule.methods.end(), [&](const std::string& listed) {
    if (listed == "ANY") return upper(method) != "TRACE" && upper(method) != "CONNECT";
    return listed == method || (listed == "GET" && method == "HEAD");
  });
}

struct Parts {
  const asking::Question& question;
  std::string path;
  std::string query;
  std::set<std::string> methods;
  std::set<Words> broad_paths;
  std::optional<Words> calls;
};

bool names_tool(const Rule& rule, const std::string& call, bool any_case) {
  return std::any_of(rule.tools->begin(), rule.tools->end(), [&](const std::string& tool) {
    return ::fnmatch((any_case ? upper(tool) : tool).c_str(), (any_case ? upper(call) : call).c_str(), 0) ==
           0;
  });
}

bool url_matches_broadly(Rule rule, const Parts& parts) {
  rule.deny = true;
  return !rule.expired && path_matches_broadly(rule.path, parts.broad_paths) &&
         query_matches(rule, parts.query);
}

bool head_matches_broadly(const Rule& rule, const Parts& parts) {
  const auto covered = [&](const std::string& method) { return covers(rule, upper(method)); };
  return (!rule.deny || !rule.websocket || parts.question.websocket) &&
         std::any_of(parts.methods.begin(), parts.methods.end(), covered) && url_matches_broadly(rule, parts);
}

// How many times the request counts to a rule that denies, holds or limits.
std::size_t times_concerned(const Rule& rule, const Parts& parts) {
  if (!head_matches_broadly(rule, parts)) return 0;
  if (!rule.tools) return 1;
  std::size_t times = 0;
  for (const std::string& call : parts.calls.value_or(Words()))
    times += names_tool(rule, call, true) ? 1U : 0U;
  return times;
}

bool head_matches_narrowly(const Rule& rule, const Parts& parts) {
  const bool is_any = std::count(rule.methods.begin(), rule.methods.end(), "ANY") > 0;
  return !rule.deny && !rule.expired &&
         (!parts.question.websocket || rule.websocket || (is_any && !rule.tools)) &&
         path_matches_narrowly(rule.path, parts.path) && query_matches(rule, parts.query);
}

// The line of the first rule that passes the test, or 0.
int first_rule(const std::vector<Endpoint>& endpoints, const std::function<bool(const Rule&)>& test) {
  for (const Endpoint& endpoint : endpoints) {
    for (const Rule& rule : endpoint.rules) {
      if (test(rule)) return rule.line;
    }
  }
  return 0;
}

// The line of the first rule that grants the request's own method, if these endpoints grant each of its calls
// under each of its methods.
int first_grant(const std::vector<Endpoint>& endpoints, const Parts& parts, bool approved_only = false) {
  Words calls = parts.calls.value_or(Words());
  calls.emplace_back();  // the request as such
  int line = 0;
  for (const std::string& method : parts.methods) {
    for (const std::string& call : calls) {
      const int found = first_rule(endpoints, [&](const Rule& rule) {
        return covers(rule, method) && (rule.approved || !approved_only) &&
               head_matches_narrowly(rule, parts) &&
               (!rule.tools || (parts.calls && (call.empty() || names_tool(rule, call, false))));
      });
      if (found == 0) return 0;
      if (method == parts.question.method) line = found;
    }
  }
  return line;
}

// Whether a rule has to judge what cannot be read.
bool is_blind(const std::vector<Endpoint>& endpoints, const Parts& parts) {
  const bool is_granted = first_grant(endpoints, parts) != 0;
  return 0 != first_rule(endpoints, [&](const Rule& rule) {
           if (!rule.tools) return false;
           if (parts.question.websocket) return url_matches_broadly(rule, parts);
           const auto covered = [&](const std::string& method) { return covers(rule, method); };
           return !parts.calls &&
                  (((rule.deny || rule.ask || rule.limited) && head_matches_broadly(rule, parts)) ||
                   (!is_granted && head_matches_narrowly(rule, parts) &&
                    std::any_of(parts.methods.begin(), parts.methods.end(), covered)));
         });
}

Answer decide_ungranted(const std::vector<Endpoint>& endpoints, const Parts& parts, const Setting& setting,
                        bool is_asked) {
  const auto is_trace = [](const std::string& method) { return upper(method) == "TRACE"; };
  if (!(setting.asks_unlisted || setting.is_learning) ||
      std::any_of(parts.methods.begin(), parts.methods.end(), is_trace)) {
    return {endpoints.empty() ? "host_not_allowed" : "no_matching_rule"};
  }
  if (setting.is_learning && !is_asked) return {"allow"};
  Answer answer{"ask"};
  for (const Endpoint& endpoint : endpoints) answer.addresses.insert(endpoint.address);
  answer.addresses.erase("");
  return answer;
}

// The values of `field` whose own endpoints grant the request, each with its first line.
std::map<std::string, int> granted(const std::vector<Endpoint>& endpoints, std::string Endpoint::*field,
                                   const Parts& parts) {
  std::map<std::string, int> values;
  for (const Endpoint& endpoint : endpoints) {
    auto own = endpoints;
    std::erase_if(own, [&](const Endpoint& other) { return other.*field != endpoint.*field; });
    if (const int line = first_grant(own, parts); line != 0) values[endpoint.*field] = line;
  }
  values.erase("");
  return values;
}

}  // namespace

Answer decide(const std::vector<Endpoint>& policy, const asking::Question& question, const Setting& setting) {
  const std::string rest = question.url.substr(std::string("https://").size());
  const std::string host = cut(rest, "/")[0];
  const Words target = cut(rest.substr(host.size()) + "?", "?");
  const auto methods = methods_of(question, target[1]);
  const Parts parts{question,
                    target[0],
                    target[1],
                    methods,
                    broad_paths(target[0]),
                    methods.size() == 1 ? setting.calls : std::nullopt};

  auto endpoints = policy;
  std::erase_if(endpoints, [&](const Endpoint& endpoint) { return !host_matches(endpoint.host, host); });
  const auto denies = [&](const Rule& rule) { return rule.deny && times_concerned(rule, parts) > 0; };
  const auto asks = [&](const Rule& rule) { return rule.ask && times_concerned(rule, parts) > 0; };
  if (const int line = first_rule(endpoints, denies); line != 0) return {"denied_by_rule", line};
  if (is_blind(endpoints, parts)) return {"unreadable_body"};
  const bool is_asked = first_rule(endpoints, asks) != 0;
  Answer answer{is_asked && first_grant(endpoints, parts, true) == 0 ? "ask" : "allow",
                first_grant(endpoints, parts)};
  if (answer.line == 0) answer = decide_ungranted(endpoints, parts, setting, is_asked);
  if (answer.verdict != "allow" && answer.verdict != "ask") return answer;
  for (const Endpoint& endpoint : endpoints) {
    for (const Rule& rule : endpoint.rules) {
      if (rule.limited && times_concerned(rule, parts) > 0)
        answer.charges[rule.line] = times_concerned(rule, parts);
    }
  }

  auto providers = granted(endpoints, &Endpoint::provider, parts);
  if (providers.size() > 1) {
    const Words& carried = question.placeholders;
    std::erase_if(providers,
                  [&](const auto& p) { return std::count(carried.begin(), carried.end(), p.first) == 0; });
    if (providers.size() != 1) return {"ambiguous_provider"};
  }
  if (!providers.empty()) std::tie(answer.provider, answer.line) = *providers.begin();
  for (const auto& address : granted(endpoints, &Endpoint::address, parts))
    answer.addresses.insert(address.first);
  return answer;
}

}  // namespace model
