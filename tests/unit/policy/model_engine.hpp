#pragma once

#include <fmt/core.h>

#include "model.hpp"

// Gives the engine a model's policy, and puts its decision in the model's terms.
namespace model {

// Also tells each rule its line.
inline std::string as_yaml(std::vector<Endpoint>& endpoints) {
  std::string text;
  const auto next_line = [&] { return 3 + static_cast<int>(std::count(text.begin(), text.end(), '\n')); };
  for (Endpoint& endpoint : endpoints) {
    text += "- host: '" + endpoint.host + "'\n  addresses: [" + endpoint.address + "]\n";
    if (!endpoint.provider.empty()) text += "  provider: " + endpoint.provider + "\n";
    std::string list;
    for (Rule& rule : endpoint.rules) {
      const std::string its_list = rule.deny ? "  deny:\n" : rule.ask ? "  ask:\n" : "  allow:\n";
      if (std::exchange(list, its_list) != its_list) text += list;
      rule.line = next_line();
      const std::string methods = rule.methods[0] + (rule.methods.size() > 1 ? "|" + rule.methods[1] : "");
      text +=
          "  - {request: '" + methods + " " + rule.path + (rule.query.empty() ? "" : "?" + rule.query) + "'";
      if (rule.tools) text += ", mcp: {tools: ['" + rule.tools->front() + "', '" + rule.tools->back() + "']}";
      if (rule.approved) text += ", approved: true";
      if (rule.expired) text += ", expires: 2001-01-01";
      if (rule.limited) text += ", limit: 5/day";
      text += rule.websocket ? ", websocket: true}\n" : "}\n";
    }
  }
  return text;
}

inline Answer answer_of(const keyweir::Decision& decision) {
  Answer answer{asking::verdict_of(decision)};
  const auto* grant = std::get_if<keyweir::Grant>(&decision);
  const std::string& rule = grant != nullptr ? grant->rule() : std::get<keyweir::Refusal>(decision).rule;
  if (!rule.empty()) answer.line = std::stoi(rule.substr(2));
  if (grant == nullptr) return answer;
  answer.provider = grant->provider();
  for (const keyweir::Charge& charge : grant->charges())
    answer.charges[std::stoi(charge.rule.substr(2))] = charge.amount;
  for (const char* address : {"10.0.0.1", "10.0.0.2"}) {
    if (asking::may_dial(decision, address)) answer.addresses.insert(address);
  }
  return answer;
}

inline std::string shown(const Answer& answer) {
  std::string text = answer.verdict + " line " + std::to_string(answer.line) + " " + answer.provider;
  for (const std::string& address : answer.addresses) text += " " + address;
  for (const auto& [line, amount] : answer.charges) text += fmt::format(" {}x line {}", amount, line);
  return text;
}

}  // namespace model
