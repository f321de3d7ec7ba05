#include "policy/aws/operation.hpp"

#include <fmt/core.h>

#include "base/http/aws_call.hpp"
#include "base/http/field_names.hpp"
#include "base/http/form.hpp"
#include "base/text/wildcards.hpp"
#include "base/yaml/yaml_flow.hpp"
#include "base/yaml/yaml_lists.hpp"
#include "policy/aws/services.hpp"
#include "policy/decide/s3.hpp"
#include "policy/match/reading.hpp"

namespace keyweir {
namespace {

using PathSegments = std::vector<std::string_view>;

bool is_aws_word(std::string_view text, std::string_view more = {}) {
  constexpr std::size_t most_bytes = 128;
  return !text.empty() && text.size() <= most_bytes && std::all_of(text.begin(), text.end(), [&](char c) {
    return is_letter(c) || is_digit(c) || contains(more, {&c, 1});
  });
}

// The service that the request will be signed for, or that it is signed for already.
std::string signing_service(const Request& request) {
  const std::string name = request.aws_service.empty()
                               ? signed_aws_service(request.fields, request.target.query())
                               : to_lower(request.aws_service);
  return is_aws_word(name, "-") ? std::string(aws_service_named(name)) : "";
}

std::string service_asked(const Request& request) {
  const std::string_view shown = aws_service_at(request.origin.host);
  return shown.empty() ? signing_service(request) : std::string(shown);
}

bool fits_route_path(const AwsRoute& route, PathSegments segments) {
  const auto has_name = [](std::string_view segment) {
    return segment.find_first_not_of(escaped_slash) != std::string_view::npos;
  };
  if (!segments.empty() && segments.back().empty()) segments.pop_back();
  for (std::size_t i = 0; i < route.segments.size(); ++i) {
    if (i == segments.size()) return false;
    const std::string& wanted = route.segments[i];
    if (wanted == "**")
      return std::any_of(segments.begin() + static_cast<std::ptrdiff_t>(i), segments.end(), has_name);
    if (wanted == "*" ? segments[i].empty() : segments[i] != wanted) return false;
  }
  return segments.size() == route.segments.size();
}

// A literal comes before a wildcard, and then more keys before fewer.
std::string precedence_of(const AwsRoute& route) {
  std::string rank;
  for (const std::string& segment : route.segments)
    rank += segment == "**" ? '0' : segment == "*" ? '1' : '2';
  return rank + static_cast<char>('a' + route.query.conditions().size());
}

// Null if none fits, or if two fit equally well, or if servers would differ.
const AwsRoute* find_route(std::string_view service, const PathSegments& segments, bool is_copy,
                           Reading& reading) {
  constexpr std::size_t most_parameters = 256;
  if (reading.query().size() > most_parameters) return nullptr;
  const AwsRoute* best = nullptr;
  bool is_tied = false;
  for (const AwsRoute& route : aws_routes_of(service)) {
    if (route.method != reading.request().method || route.is_copy != is_copy ||
        !fits_route_path(route, segments))
      continue;
    if (!route.query.matches_broadly(reading.query(), reading.step_limit())) continue;
    if (!route.query.matches_narrowly(reading.query(), reading.step_limit())) return nullptr;
    if (best == nullptr || precedence_of(route) > precedence_of(*best)) {
      best = &route;
      is_tied = false;
    } else if (precedence_of(route) == precedence_of(*best) && route.name != best->name) {
      is_tied = true;
    }
  }
  return is_tied ? nullptr : best;
}

const AwsRoute* find_s3_route(const PathSegments& segments, Reading& reading) {
  bool is_copy = false;
  for (const Field field : reading.request().fields)
    is_copy = is_copy || reads_as_field(field.name, "x-amz-copy-source") ||
              reads_as_field(field.name, "x-goog-copy-source");
  for (const ReadParameter& parameter : reading.query())
    is_copy = is_copy || iequals(parameter.key, "x-amz-copy-source");
  return find_route("s3", segments, is_copy, reading);
}

// Any key may pick another of S3's operations, also one that is newer than the table or is another store's
// own.
std::string s3_name_of(const PathSegments& segments, Reading& reading) {
  const AwsRoute* route = find_s3_route(segments, reading);
  if (route == nullptr) return {};
  for (const ReadParameter& parameter : reading.query()) {
    const auto& picking = route->query.conditions();
    const auto picks = [&](const QueryPattern::Condition& one) { return one.front().key == parameter.key; };
    if (parameter.key != "x-id" && !istarts_with(parameter.key, "x-amz-") &&
        std::count(route->other_keys.begin(), route->other_keys.end(), parameter.key) == 0 &&
        std::none_of(picking.begin(), picking.end(), picks)) {
      return {};
    }
  }
  return route->name;
}

AwsOperation s3_operation_of(const PathSegments& segments, Reading& reading) {
  const Host& host = reading.request().origin.host;
  if (contains(host.text(), "s3-control")) return {"s3"};
  PathSegments in_bucket{"bucket"};
  in_bucket.insert(in_bucket.end(), segments.begin(), segments.end());
  if (starts_with_s3_bucket(host)) return {"s3", s3_name_of(in_bucket, reading)};
  if (contains(segments.front(), {&escaped_slash, 1})) return {"s3"};
  AwsOperation operation{"s3", s3_name_of(segments, reading)};
  // There the keys that pick the first operation would be ignored, as `list-type` is by GetObject.
  if (operation.is_told() && hides_s3_style(host)) {
    if (const AwsRoute* other = find_s3_route(in_bucket, reading)) operation.other_name = other->name;
  }
  if (operation.other_name == operation.name) operation.other_name.clear();
  return operation;
}

// A service reads only its own protocol's place, so a name counts only if no other place has one.
std::string rpc_name_of(const AwsProtocols& protocols, const PathSegments& segments, const Request& request) {
  AwsNames found;
  found.read_fields(request.fields);
  const bool has_target = !found.names.empty();
  const bool is_post = request.method == "POST";
  if (request.target.path() != "/") {
    const bool is_cbor = protocols.cbor && is_post && segments.size() == 4 && segments[0] == "service" &&
                         segments[2] == "operation" && !has_target;
    return is_cbor ? std::string(segments[3]) : "";
  }
  found.read_form(request.target.query());
  const Content* body = request.content(BodyKind::aws);
  if (protocols.query) {
    if (body == nullptr || !body->is_readable()) return {};
    for (const Action& action : body->actions) found.add(action.name);
  }
  if (found.is_excessive || found.names.size() != 1) return {};
  // Conditions must read the body in the way that the service will.
  const auto type = request.fields.find("Content-Type");
  const bool is_form = istarts_with(type.value_or(""), form_content_type);
  const bool fits = has_target
                        ? protocols.json && is_post && !is_form
                        : protocols.query && (is_post || request.method == "GET") && (is_form || !type);
  return fits ? found.names.front() : "";
}

bool fits_aws_name(const std::string& glob, std::string_view name) {
  return fits_wildcards(
      glob, name, [](char c) { return c == '*'; },
      [](char wanted, char c) { return to_lower(wanted) == to_lower(c); });
}

AwsCondition::Pattern load_aws_pattern(const YamlNode& node) {
  const auto parts = split(trim(node.text()), ":");
  if (parts.size() != 2 || (parts[0] != "*" && !is_aws_word(parts[0], "-")) || !is_aws_word(parts[1], "*"))
    node.fail(
        "expected SERVICE:Operation, such as dynamodb:GetItem or s3:Get*; `*` may stand for the service");
  AwsCondition::Pattern pattern{std::string(aws_service_named(to_lower(parts[0]))), std::string(parts[1])};
  // A deny with a misspelt name would deny nothing. Only where all operations have routes are all known.
  const AwsProtocols protocols = aws_protocols_of(pattern.service);
  std::vector<std::string_view> names;
  for (const AwsRoute& route : aws_routes_of(pattern.service)) names.emplace_back(route.name);
  const auto fits = [&](std::string_view name) { return fits_aws_name(pattern.name, name); };
  if (!protocols.json && !protocols.query && !names.empty() &&
      std::none_of(names.begin(), names.end(), fits)) {
    const auto near = nearest(parts[1], names);
    node.fail(
        fmt::format("{} has no such operation; {}", pattern.service,
                    near ? fmt::format("did you mean '{}'?", *near) : "use the API's name, and not IAM's"));
  }
  if (pattern.service != "*" && !is_known_aws_service(pattern.service)) {
    if (const auto near = nearest(pattern.service, known_aws_services()))
      node.fail(fmt::format("unknown service; did you mean '{}'?", *near));
  }
  return pattern;
}

}  // namespace

bool AwsOperation::needs_body(const Request& request) {
  if (request.target.path() != "/" || request.websocket || request.aws_operation != nullptr) return false;
  if (request.content(BodyKind::aws) != nullptr) return false;
  const std::string service = service_asked(request);
  return !service.empty() && aws_protocols_of(service).query;
}

AwsOperation AwsOperation::of(Reading& reading) {
  const Request& request = reading.request();
  if (request.aws_operation != nullptr) return *request.aws_operation;
  AwsOperation operation{service_asked(request)};
  if (operation.service.empty() || reading.has_override() || request.websocket) return operation;
  if (const std::string signer = signing_service(request); !signer.empty() && signer != operation.service)
    return operation;

  const PathSegments segments = split(reading.path().substr(1), "/");
  AwsNames targets;
  targets.read_fields(request.fields);
  if (operation.service == "s3")
    return targets.names.empty() ? s3_operation_of(segments, reading) : operation;
  const AwsProtocols protocols = aws_protocols_of(operation.service);
  // A service that also speaks the query protocol may obey an `Action` on any path.
  if (protocols.query && request.target.path() != "/") {
    AwsNames actions;
    actions.read_form(request.target.query());
    bool has_form = false;
    for (const Field field : request.fields)
      has_form |= iequals(field.name, "Content-Type") && icontains(field.value, form_content_type);
    if (has_form || actions.is_excessive || !actions.names.empty()) return operation;
  }
  operation.name = rpc_name_of(protocols, segments, request);
  if (!operation.is_told() && targets.names.empty()) {
    if (const AwsRoute* route = find_route(operation.service, segments, false, reading))
      operation.name = route->name;
  }
  if (!is_aws_word(operation.name)) operation.name.clear();
  return operation;
}

AwsOperation AwsOperation::to_show(const Request& request) {
  // Every request's record comes here, so most must leave at once.
  if (request.aws_service.empty() && !is_aws_host(request.origin.host) &&
      !request.fields.find("Authorization").value_or("").starts_with("AWS4-")) {
    return {};
  }
  if (needs_body(request)) return {};
  Reading reading(request);
  AwsOperation operation = of(reading);
  return is_known_aws_service(operation.service) ? operation : AwsOperation();
}

AwsCondition AwsCondition::load(const YamlNode& node) {
  AwsCondition condition;
  std::vector<std::string> texts;
  for (const YamlNode& item : one_or_many(node)) {
    condition.patterns.push_back(load_aws_pattern(item));
    texts.emplace_back(trim(item.text()));
  }
  if (texts.empty()) node.fail("expected SERVICE:Operation, such as dynamodb:GetItem");
  condition.text = texts.size() == 1 ? flow_scalar(texts.front()) : flow_list(texts);
  return condition;
}

bool AwsCondition::can_name(std::string_view operation) try {
  return !load(YamlNode::parse(flow_scalar(operation), "aws")).empty();
} catch (const UserError&) {
  return false;
}

bool AwsCondition::covers(const AwsOperation& operation) const {
  return operation.is_told() && std::any_of(patterns.begin(), patterns.end(), [&](const Pattern& pattern) {
           return (pattern.service == "*" || pattern.service == operation.service) &&
                  fits_aws_name(pattern.name, operation.name);
         });
}

bool AwsCondition::concerns(const AwsOperation& operation) const {
  return std::any_of(patterns.begin(), patterns.end(), [&](const Pattern& pattern) {
    if (!operation.service.empty() && pattern.service != "*" && pattern.service != operation.service)
      return false;
    return !operation.is_told() || fits_aws_name(pattern.name, operation.name) ||
           (!operation.other_name.empty() && fits_aws_name(pattern.name, operation.other_name));
  });
}

}  // namespace keyweir
