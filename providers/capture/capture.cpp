#include "providers/capture/capture.hpp"

#include <fmt/core.h>

#include <set>

#include "base/crypto/crypto.hpp"
#include "base/http/form.hpp"
#include "base/http/target.hpp"
#include "providers/mint/jwt.hpp"
#include "providers/scrub/scrubber.hpp"

namespace keyweir {
namespace {

constexpr Duration access_lifetime = std::chrono::hours(24);
constexpr Duration refresh_lifetime = std::chrono::days(90);
constexpr std::uint64_t longest_seconds = std::uint64_t{3650} * 86400;

bool is_refresh_field(std::string_view name) { return contains(name, "refresh"); }

std::string_view last_key(std::string_view name) { return name.substr(name.rfind('.') + 1); }

Refusal unreadable(std::string_view why) {
  return {
      RefusalCode::upstream_protocol,
      fmt::format("The origin issues tokens on this route, and its answer was withheld because {}.", why)};
}

bool is_json_object(std::string_view body) { return Json::parse(body).value_or(Json()).is_object(); }

bool has_form_type(const Fields& fields) {
  return istarts_with(fields.find("Content-Type").value_or(""), form_content_type);
}

// So plain that no client could find a field in it that we do not.
bool is_plain_form(std::string_view body) {
  const auto parameters = split_query(body);
  return percent_encode(body, "%&=+/:,@*!$'()[]") == body && !has_bad_escape(body) &&
         std::all_of(parameters.begin(), parameters.end(),
                     [](const QueryParameter& parameter) { return parameter.key != parameter.text; });
}

std::optional<BodyFormat> format_of(const Fields& fields, std::string_view body) {
  if (is_json_object(body)) return BodyFormat::json;
  if (icontains(fields.find("Content-Type").value_or("xml"), "xml") && trim(body).starts_with('<'))
    return BodyFormat::xml;
  return is_plain_form(trim(body)) ? std::optional(BodyFormat::form) : std::nullopt;
}

// The seconds that a field of the same object gives.
std::optional<Duration> stated_lifetime(const BodyField& token, const std::vector<BodyField>& context) {
  for (const BodyField& field : context) {
    if (field.object != token.object || !contains(field.key, "expires") ||
        is_refresh_field(field.key) != is_refresh_field(token.key)) {
      continue;
    }
    const std::string_view number = field.is_text ? field.text.reveal() : field.written;
    const auto seconds = parse_number(number.substr(0, number.find('.')));
    if (seconds && *seconds > 0) return std::chrono::seconds(std::min(*seconds, longest_seconds));
  }
  return std::nullopt;
}

WallClock::time_point expiry_of(std::string_view token, std::optional<Duration> stated, Duration otherwise) {
  const auto now = WallClock::now();
  if (stated) return now + *stated;
  if (const auto claimed = claims_of(token)["exp"].integer()) {
    const auto latest = static_cast<std::int64_t>(WallClock::to_time_t(now) + longest_seconds);
    return WallClock::from_time_t(std::clamp<std::int64_t>(*claimed, 0, latest));
  }
  return now + otherwise;
}

std::string_view text_beside(const BodyField& token, const std::vector<BodyField>& context,
                             std::initializer_list<std::string_view> keys) {
  for (const BodyField& field : context) {
    if (field.object == token.object && is_among(field.key, keys)) return field.text.reveal();
  }
  return {};
}

}  // namespace

bool Capture::seals(std::string_view key) const {
  return std::count(fields_.begin(), fields_.end(), key) > 0;
}

void Capture::add(const CaptureRule& rule) {
  rules_.push_back(&rule);
  fields_.insert(fields_.end(), rule.fields.begin(), rule.fields.end());
}

bool Capture::may_swap_refresh_token() const {
  return account_->provider->serves(origin_) && std::any_of(fields_.begin(), fields_.end(), is_refresh_field);
}

Result<void, Refusal> Capture::swap_refresh_token(RequestHead& head, std::string& body) {
  // The origin must read the body as we do, or the token could end up inside some other field.
  const std::string type = to_lower(head.fields.find("Content-Type").value_or(""));
  const BodyFormat format = is_json_object(body) ? BodyFormat::json : BodyFormat::form;
  const bool as_declared = format == BodyFormat::json ? contains(type.substr(0, type.find(';')), "json")
                                                      : has_form_type(head.fields);
  if (!as_declared || head.fields.count("Content-Type") != 1) return {};

  std::vector<std::string> keys;
  for (const std::string& name : fields_) keys.insert(keys.end(), {name, std::string(last_key(name))});
  const auto found = find_body_fields(body, format, keys);
  if (!found) return {};
  BodyEditor editor(body, format);
  for (const BodyField& field : *found) {
    if (field.object != 0 || !is_refresh_field(field.key)) continue;
    const auto token = account_->sealed.open(field.text.reveal(), field.key);
    if (!token) continue;
    if (auto kept = remember(token->reveal()); !kept) return kept;
    editor.replace(field, token->reveal());
  }
  body = std::move(editor).finish();
  head.body = BodyLength::exactly(body.size());
  return {};
}

Result<void, Refusal> Capture::seal_headers(Fields& fields) {
  for (const CaptureRule* rule : rules_) {
    for (const std::string& name : rule->headers) {
      if (fields.count(name) > 1) return unreadable("a token's header is repeated");
      const std::string_view token = fields.find(name).value_or("");
      if (token.empty() || SealedTokens::may_hold_one(token)) continue;
      std::vector<std::string_view> urls;
      for (const std::string& other : rule->host_fields) urls.push_back(fields.find(other).value_or(""));
      const auto sealed = seal_token(token, "", *rule, urls, std::nullopt);
      if (!sealed) return sealed.error();
      fields.set(name, *sealed);
    }
  }
  return {};
}

Result<void, Refusal> Capture::seal_response(ResponseHead& head, std::string& body, std::size_t max_bytes) {
  if (head.status == 206) return unreadable("it is only a part");
  for (const Field field : head.fields) {
    if (iequals(field.name, "Location") && names_a_field(field.value))
      return unreadable("it redirects with a token");
  }
  if (body.empty()) return {};

  auto decoded = decode_body(head.fields, body, max_bytes);
  Result<void, Refusal> sealed = decoded ? seal_fields(head, body = *std::move(decoded))
                                         : unreadable("its content coding cannot be undone");
  if (!sealed) {
    // A client needs the status and the headers of a challenge or an error, and can do without its text.
    if (head.status < 300 || sealed.error().code != RefusalCode::upstream_protocol) return sealed;
    body.clear();
  }
  if (!surplus_.empty()) {
    std::vector<std::string_view> secrets(surplus_.size());
    std::transform(surplus_.begin(), surplus_.end(), secrets.begin(), std::mem_fn(&Secret::reveal));
    surplus_patterns_ = make_secret_patterns(secrets);
  }
  for (const char* name : {"Content-Encoding", "Content-Length", "Content-MD5", "Content-Digest",
                           "Repr-Digest", "Digest", "ETag"}) {
    head.fields.remove(name);
  }
  head.body = BodyLength::exactly(body.size());
  return {};
}

Result<void, Refusal> Capture::seal_fields(const ResponseHead& head, std::string& body) {
  const Refusal unknown_format = unreadable("it is not a JSON object, a form or XML that holds a token");
  const auto format = format_of(head.fields, body);
  if (!format) return unknown_format;
  std::vector<std::string> context_keys{
      "expires_in",  "expiresin", "refresh_expires_in", "refresh_token_expires_in",
      "accesskeyid", "secretkey", "secretaccesskey"};
  for (const CaptureRule* rule : rules_)
    context_keys.insert(context_keys.end(), rule->host_fields.begin(), rule->host_fields.end());
  const auto tokens = find_body_fields(body, *format, fields_);
  const auto context = find_body_fields(body, *format, context_keys);
  if (!tokens || !context) return unreadable((tokens ? context : tokens).error().message);
  // A bare token that ends in `=` looks like a form too, and a page looks like XML.
  const bool is_doubtful = format == BodyFormat::form ? !has_form_type(head.fields)
                                                      : format == BodyFormat::xml && head.status < 300;
  if (tokens->empty() && is_doubtful) return unknown_format;

  BodyEditor editor(body, *format);
  std::set<std::pair<std::size_t, std::string_view>> seen;
  for (const BodyField& field : *tokens) {
    if (!seen.emplace(field.object, field.key).second) return unreadable("a token's key is repeated");
    if (field.is_text ? field.text.empty() : field.written == "null" || field.written == "false") continue;
    const std::string_view token = field.text.reveal();
    if (!field.is_text || std::any_of(token.begin(), token.end(), is_control)) {
      return unreadable("a token is not one line of text");
    }
    const auto sealed = seal_field(field, *context);
    if (!sealed) return sealed.error();
    editor.replace(field, *sealed);
  }
  body = std::move(editor).finish();
  return {};
}

Result<std::string, Refusal> Capture::seal_field(const BodyField& field,
                                                 const std::vector<BodyField>& context) {
  const CaptureRule& rule = **std::find_if(rules_.begin(), rules_.end(), [&](const CaptureRule* each) {
    return std::any_of(each->fields.begin(), each->fields.end(),
                       [&](const std::string& name) { return name.ends_with(field.key); });
  });
  const std::string_view token = field.text.reveal();

  // AWS's clients send the session token with each call, so its placeholder holds the keys that sign them.
  const std::string_view key_id = text_beside(field, context, {"accesskeyid"});
  const std::string_view key = text_beside(field, context, {"secretaccesskey", "secretkey"});
  if (field.key == "sessiontoken" && is_token(key_id) && !key.empty() && !contains(key, ":")) {
    for (const std::string_view part : {key, token}) {
      if (auto kept = remember(part); !kept) return kept.error();
    }
    return account_->sealed.seal_aws_keys({Secret(key), std::string(key_id), Secret(token)},
                                          WallClock::now() + rule.lifetime.value_or(access_lifetime));
  }

  std::vector<std::string_view> urls;
  for (const BodyField& other : context) {
    if ((other.object == field.object || other.object == field.parent) &&
        is_among(other.key, rule.host_fields))
      urls.push_back(other.text.reveal());
  }
  if (!rule.is_basic_pair) return seal_token(token, field.key, rule, urls, stated_lifetime(field, context));
  const Secret pair(from_base64(token).value_or(""));
  const std::string_view user = pair.reveal().substr(0, pair.reveal().find(':') + 1);
  if (user.empty()) return unreadable("a token is not USER:PASSWORD in base64");
  const auto sealed = seal_token(pair.reveal().substr(user.size()), field.key, rule, urls, std::nullopt);
  if (!sealed) return sealed.error();
  return to_base64(std::string(user) + *sealed);
}

Result<std::string, Refusal> Capture::seal_token(std::string_view token, std::string_view key,
                                                 const CaptureRule& rule,
                                                 const std::vector<std::string_view>& urls,
                                                 std::optional<Duration> lifetime) {
  const bool is_refresh = is_refresh_field(key);
  const auto expires =
      expiry_of(token, lifetime, rule.lifetime.value_or(is_refresh ? refresh_lifetime : access_lifetime));
  if (is_refresh || !rule.names_hosts()) {
    if (auto kept = remember(token); !kept) return kept.error();
    return account_->sealed.seal(token, is_refresh ? key : "", expires);
  }
  // Some origins hand back the very secret that they were sent. It goes to no other host, and is scrubbed.
  if (account_->known->is_fetched_in(basic_pair(token).value_or(std::string(token))))
    return std::string(token);
  if (auto parts = secret_parts_of(token); !parts.empty()) remember_delegated(std::move(parts));
  return account_->sealed.seal_for_hosts(token, hosts_of(rule, urls), expires);
}

std::string Capture::hosts_of(const CaptureRule& rule, const std::vector<std::string_view>& urls) const {
  std::string hosts;
  for (std::string host : rule.hosts) {
    if (const std::size_t at = host.find("{host}"); at != std::string::npos)
      host.replace(at, std::string_view("{host}").size(), origin_.host.url_text());
    hosts += host + ' ';
  }
  for (const std::string_view text : urls) {
    if (const auto url = Url::parse(text)) hosts += url->origin.to_string() + ' ';
  }
  return hosts;
}

Result<void, Refusal> Capture::remember(std::string_view token) {
  auto known = account_->remember_captured(token);
  if (!known) return known.error();
  if (*known) account_->known->share(tokens_.emplace_back(*std::move(known)));
  return {};
}

// One answer may hold thousands. Were all kept known, an event loop would have to build their patterns.
void Capture::remember_delegated(std::vector<Secret> parts) {
  constexpr std::size_t most_held = 16;
  const bool is_held = tokens_.size() < most_held;
  if (!is_held) {
    for (const Secret& part : parts) surplus_.emplace_back(part.reveal());
  }
  KnownValues::Group group = account_->known->add_delegated(std::move(parts));
  account_->known->share(group);
  if (is_held) tokens_.push_back(std::move(group));
}

bool Capture::names_a_field(std::string_view url) const {
  const auto parameters = split_query(url, "?#&;");
  return std::any_of(parameters.begin(), parameters.end(), [this](const QueryParameter& parameter) {
    return seals(to_lower(percent_decode(parameter.key)));
  });
}

}  // namespace keyweir
