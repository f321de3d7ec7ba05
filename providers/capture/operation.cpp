#include "providers/capture/operation.hpp"

#include <array>

#include "base/http/form.hpp"
#include "base/yaml/yaml_lists.hpp"
#include "providers/attach/slot.hpp"
#include "providers/aws/sigv4.hpp"

namespace keyweir {
namespace {

bool any_plain_match(const std::vector<OperationPattern>& patterns, const Operation& operation) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const OperationPattern& pattern) { return pattern.plainly_matches(operation); });
}

}  // namespace

Operation::Operation(const RequestHead& request, std::string_view service)
    : RouteReading(request), aws_service(to_lower(service)) {
  aws.read_fields(head.fields);
  for (const PathReadings::Segments& segments : path.all()) {  // Smithy's RPC: /service/X/operation/NAME
    if (segments.size() >= 4 && segments.end()[-2] == "operation") aws.add(segments.back());
  }
  aws.read_form(query_of(head.target));
}

OperationPattern::OperationPattern(const YamlNode& node)
    : text_(trim(node.text())), location_(node.location()) {
  std::string_view rest = text_;
  if (const std::size_t end = rest.find_first_of(": /"); end != std::string_view::npos && rest[end] == ':') {
    service_ = to_lower(rest.substr(0, end));
    rest = trim(rest.substr(end + 1));
    if (service_.empty() || rest.empty()) node.fail("expected SERVICE:Operation, such as sts:AssumeRole");
  }
  if (!service_.empty() && is_token(rest)) {
    name_ = to_lower(rest);
  } else {
    route_ = RoutePattern::parse(rest, node);
  }
}

bool OperationPattern::has_service(const Operation& operation) const {
  return service_.empty() || fits_glob(service_, operation.aws_service);
}

bool OperationPattern::may_match(const Operation& operation) const {
  if (!has_service(operation)) return false;
  if (route_) return route_->matches(operation);
  return std::any_of(operation.aws.names.begin(), operation.aws.names.end(),
                     [this](const std::string& name) { return fits_glob(name_, to_lower(name)); });
}

bool OperationPattern::plainly_matches(const Operation& operation) const {
  if (!has_service(operation)) return false;
  if (route_) return route_->matches_as_written(operation);
  return operation.aws.names.size() == 1 && fits_glob(name_, to_lower(operation.aws.names.front()));
}

bool OperationPattern::needs_body(const Operation& operation) const {
  if (route_ || operation.head.body.is_empty() || !has_service(operation)) return false;
  const std::string type = to_lower(operation.head.fields.find("Content-Type").value_or(""));
  const bool is_form = contains(type, form_content_type);
  // An upload to S3 may have any type and size.
  if (SigV4Signer::is_s3(operation.aws_service))
    return is_form && operation.head.method == "POST" && operation.path.all().front().empty();
  // These take no other protocol, so they may find a form in a body of any type.
  constexpr std::array<std::string_view, 4> query_services{"sts", "iam", "ec2", "redshift"};
  return (is_form && (service_ != "*" || operation.path.all().front().empty())) ||
         is_among(operation.aws_service, query_services);
}

RequestScope RequestScope::parse(const YamlNode& rule) {
  RequestScope scope;
  if (const auto requests = rule.find("request")) {
    for (const YamlNode& item : one_or_many(*requests)) scope.requests.emplace_back(item);
    if (scope.requests.empty()) requests->fail("expected a method and a path, such as POST /oauth/token");
  }
  if (const auto exceptions = rule.find("except")) {
    for (const YamlNode& item : one_or_many(*exceptions)) scope.exceptions.emplace_back(item);
  }
  return scope;
}

bool RequestScope::may_hold(const Operation& operation) const {
  const auto may_match = [&](const OperationPattern& pattern) { return pattern.may_match(operation); };
  return (requests.empty() || std::any_of(requests.begin(), requests.end(), may_match)) &&
         !any_plain_match(exceptions, operation);
}

bool RequestScope::plainly_holds(const Operation& operation) const {
  return any_plain_match(requests, operation) && !any_plain_match(exceptions, operation);
}

bool RequestScope::needs_body(const Operation& operation) const {
  return std::any_of(requests.begin(), requests.end(),
                     [&](const OperationPattern& pattern) { return pattern.needs_body(operation); });
}

}  // namespace keyweir
