#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/http/aws_call.hpp"
#include "providers/attach/route.hpp"

namespace keyweir {

// All that an origin might take a request to ask for. The head must outlive it.
struct Operation : RouteReading {
  // `service` is the AWS service that the request is signed for, if any.
  Operation(const RequestHead& request, std::string_view service);

  std::string aws_service;  // in lower case
  AwsNames aws;
};

// `METHOD PATH`, or for AWS `SERVICE:Operation` or `SERVICE:METHOD PATH`. `*` is any text in each name.
class OperationPattern {
 public:
  // Throws UserError.
  explicit OperationPattern(const YamlNode& node);

  // In any reading: to take something away.
  bool may_match(const Operation& operation) const;
  // As it is written: to make an exception.
  bool plainly_matches(const Operation& operation) const;
  // Whether the request's body could name this operation.
  bool needs_body(const Operation& operation) const;

  const std::string& text() const { return text_; }
  const std::string& location() const { return location_; }

 private:
  bool has_service(const Operation& operation) const;

  std::string text_;
  std::string location_;
  std::string service_;
  std::string name_;
  std::optional<RoutePattern> route_;
};

// A rule's `request`, less its `except`. Each is one pattern or a list.
struct RequestScope {
  // Without `request`, every request. Throws UserError.
  static RequestScope parse(const YamlNode& rule);

  bool may_hold(const Operation& operation) const;
  bool plainly_holds(const Operation& operation) const;
  bool needs_body(const Operation& operation) const;

  std::vector<OperationPattern> requests;
  std::vector<OperationPattern> exceptions;
};

}  // namespace keyweir
