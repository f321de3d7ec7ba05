#include "control/api/routes.hpp"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "audit/audit_log.hpp"
#include "base/text/text.hpp"
#include "control/api/arguments.hpp"
#include "control/shared/shared_records.hpp"
#include "control/socket/messages.hpp"
#include "sandbox-adapters/plan/box_environment.hpp"
#include "sandbox-adapters/plan/ssh_and_signing.hpp"

namespace keyweir {
namespace {

namespace json = boost::json;

constexpr std::size_t most_listed_sandboxes = 1000;
constexpr std::size_t most_answer_bytes = 1024;
constexpr std::string_view usual_mount = "/etc/keyweir";
constexpr std::string_view api_description =
#include "built_in_api.inc"
    ;

struct ApiCall {
  const ApiServices& services;
  const RequestHead& head;
  std::string_view body;
  std::string subject;  // the path's `{name}` or `{id}`
  CallQuery query;

  std::string caller() const {
    const auto certified = head.fields.find(client_name_field);
    return certified ? fmt::format("api:{}", *certified) : "api";
  }
  SandboxRegistry::Target target() const { return {subject, query.text("id"), caller()}; }
};

HttpResponse api_reply(unsigned status, const json::value& body) {
  return {status, json::serialize(body) + "\n", "application/json"};
}

template <class T>
T required_member(std::optional<T> value, std::string_view key) {
  if (!value) throw ApiFailure(api_codes::invalid_request, fmt::format("{}: it is missing", key));
  return *std::move(value);
}

json::object sandbox_json(const SandboxDescription& sandbox) {
  return {{"name", sandbox.name},
          {"id", sandbox.id},
          {"labels", json::value_from(sandbox.labels)},
          {"created", format_time(sandbox.created)},
          {"expires", format_time(sandbox.expires)},
          {"revision", sandbox.revision}};
}

// Fills `members` with what the box needs in order to use the proxy. `mount_at` is only ever text.
SandboxRegistry::Preview setup_writer(const ApiCall& call, const CallBody& body, json::object& members) {
  const auto proxy = ProxyAddress::parse(body.text("proxy").value_or(call.services.proxy));
  if (!proxy || proxy->login)
    throw ApiFailure(api_codes::invalid_request,
                     "proxy: expected http://HOST:PORT or https://HOST:PORT, as the box reaches the proxy");
  const std::string mount = body.text("mount_at").value_or(std::string(usual_mount));
  if (!mount.starts_with('/') || mount.size() > PATH_MAX ||
      std::any_of(mount.begin(), mount.end(), is_control))
    throw ApiFailure(api_codes::invalid_request, "mount_at: expected an absolute path");

  return [&members, address = *proxy, in_box = TrustFiles{mount}](
             const RuntimeBox& box, const Snapshot& snapshot, const ProcessState& process) {
    try {
      const ProxyLogin login{box.name, box.password(process.keys.value().current())};
      Variables variables = ProxyAddress{address.place, login, address.is_tls}.variables(in_box);
      variables.merge(ssh_and_signing_variables(in_box.folder, snapshot.policy));
      const Variables placeholders = snapshot.broker.environment();
      add_placeholders(variables, placeholders);
      Variables file_variables = snapshot.broker.environment(in_box.folder / exported_home);
      std::erase_if(file_variables, [&](const auto& entry) { return placeholders.contains(entry.first); });
      auto files =
          ssh_and_signing_files(in_box.folder, snapshot.policy, process.providers, process.state_folder);
      for (const auto& [path, content] : snapshot.broker.files())
        files.emplace(Path(exported_home) / path, content);
      if (address.is_tls) files.merge(curl_settings(in_box));
      members = {{"password", login.password},
                 {"environment", json::value_from(variables)},
                 {"files", json::value_from(files)},
                 {"file_environment", json::value_from(file_variables)}};
    } catch (const UserError& error) {
      throw ApiFailure(api_codes::invalid_policy, error.what());
    }
  };
}

HttpResponse reply_with_setup(unsigned status, const SandboxDescription& sandbox, const json::object& setup) {
  json::object reply = sandbox_json(sandbox);
  reply.insert(setup.begin(), setup.end());
  return api_reply(status, reply);
}

HttpResponse create_sandbox(const ApiCall& call) {
  const CallBody body(call.body, {"name", "policy", "ttl", "labels", "proxy", "mount_at"});
  const std::string name = required_member(body.text("name"), "name");
  if (!is_box_name(name) || name == "." || name == "..")
    throw ApiFailure(api_codes::invalid_request,
                     "name: expected up to 128 letters, digits, `.`, `_` and `-`");
  const SandboxRegistry::Terms terms{required_member(body.policy(), "policy"),
                                     required_member(body.time("ttl"), "ttl")};
  json::object setup;
  const auto [sandbox, is_new] = call.services.registry.create(
      {name, std::nullopt, call.caller()}, terms, body.labels(),
      call.head.fields.find("Idempotency-Key").value_or(""), setup_writer(call, body, setup));
  call.services.registry.wait_for_replicas();
  return reply_with_setup(is_new ? 201 : 200, *sandbox, setup);
}

HttpResponse update_sandbox(const ApiCall& call) {
  const CallBody body(call.body, {"policy", "ttl", "proxy", "mount_at"});
  json::object setup;
  const auto sandbox = call.services.registry.change(call.target(), {body.policy(), body.time("ttl")},
                                                     setup_writer(call, body, setup));
  call.services.registry.wait_for_replicas();
  return reply_with_setup(200, *sandbox, setup);
}

HttpResponse list_sandboxes(const ApiCall& call) {
  const std::size_t most = call.query.number("limit", most_listed_sandboxes);
  auto page =
      call.services.registry.list(call.query.text("after").value_or(""), most + 1, call.query.labels());
  const bool has_more = page.size() > most;
  if (has_more) page.pop_back();
  json::array sandboxes;
  for (const auto& sandbox : page) sandboxes.push_back(sandbox_json(*sandbox));
  return api_reply(200, json::object{{"sandboxes", std::move(sandboxes)},
                                     {"next", has_more ? json::value(page.back()->name) : json::value()}});
}

HttpResponse get_sandbox(const ApiCall& call) {
  const auto sandbox = call.services.registry.get(call.target());
  json::object reply = sandbox_json(*sandbox);
  reply["policy"] = sandbox->policy;
  return api_reply(200, reply);
}

HttpResponse delete_sandbox(const ApiCall& call) {
  const auto sandbox = call.services.registry.remove(call.target());
  call.services.registry.wait_for_replicas();
  return api_reply(200, sandbox_json(*sandbox));
}

HttpResponse stream_records(const ApiCall& call) {
  const ApiServices& services = call.services;
  const bool follows = call.query.flag("follow");
  // Those that are here can be read while the shared state is down.
  if (services.registry.is_shared()) static_cast<void>(services.registry.look_up(call.subject));
  const std::string id = call.query.text("id").value_or(services.spool.last_id_of(call.subject).value_or(""));
  HttpBodySource records = services.spool.read(id, follows);
  if (!records)
    throw ApiFailure(api_codes::not_found,
                     fmt::format("there are no records of a sandbox '{}'", printable(call.subject)));
  services.server.audit().flush();
  if (services.replicas != nullptr)
    records = services.replicas->gather({call.subject, id, follows}, std::move(records));
  return {.status = 200, .content_type = "application/x-ndjson", .more = std::move(records)};
}

// Member by member, so that the API stays as it is when the control socket changes.
json::object held_json(const ApiCall& call, const Held& held) {
  const json::object all = to_message(held);
  const auto id = call.services.server.runtime_boxes().id_of(held.box);
  json::object message{{"sandbox", held.box}, {"sandbox_id", id ? json::value(*id) : json::value()}};
  for (const char* key : {"id", "method", "url", "provider", "rule", "reason", "hint", "actions", "body",
                          "body_bytes", "body_cut", "body_whole", "time", "expires"})
    message[key] = all.at(key);
  return message;
}

Held require_held(const ApiCall& call) {
  for (Held& held : call.services.control.held()) {
    if (held.id == call.subject) return std::move(held);
  }
  throw ApiFailure(api_codes::not_found,
                   "no such request is waiting: it was answered, timed out or lost its client");
}

HttpResponse list_held_requests(const ApiCall& call) {
  const auto sandbox = call.query.text("sandbox");
  json::array all;
  for (const Held& held : call.services.control.held()) {
    if (sandbox.value_or(held.box) == held.box) all.push_back(held_json(call, held));
  }
  return api_reply(200, json::object{{"held", std::move(all)}});
}

HttpResponse get_held_request(const ApiCall& call) {
  Held held = require_held(call);
  if (auto whole = call.services.control.held_body(held.id)) {
    held.body = *std::move(whole);
    held.is_body_cut = !held.is_body_whole;
  }
  return api_reply(200, held_json(call, held));
}

HttpResponse answer_held_request(const ApiCall& call) {
  const CallBody body(call.body, {"approve", "approver", "reason", "for", "address"});
  const auto words = [&](std::string_view key) {
    const std::string text = body.text(key).value_or("");
    if (text.size() > most_answer_bytes)
      throw ApiFailure(api_codes::invalid_request,
                       fmt::format("{}: it may have {} bytes at most", key, most_answer_bytes));
    return printable(text);
  };
  const std::string person = words("approver");
  ApprovalAnswer answer{call.subject, required_member(body.flag("approve"), "approve"),
                        person.empty() ? call.caller() : fmt::format("{} via {}", person, call.caller()),
                        words("reason"), body.time("for").value_or(Duration())};
  if (body.text("address")) answer.addresses.push_back(words("address"));
  const Held held = require_held(call);
  if (const auto answered = call.services.control.answer(answer); !answered) {
    require_held(call);
    throw ApiFailure(api_codes::invalid_request, answered.error().message);
  }
  return api_reply(200, held_json(call, held));
}

HttpResponse list_temporary_grants(const ApiCall& call) {
  return api_reply(200, json::object{{"grants", to_messages(call.services.control.grants())}});
}

HttpResponse revoke_temporary_grant(const ApiCall& call) {
  const auto ended = call.services.control.revoke(call.subject, call.caller());
  if (!ended) throw ApiFailure(api_codes::not_found, ended.error().message);
  return api_reply(200, to_message(*ended));
}

HttpResponse get_authority(const ApiCall& call) {
  return {200, call.services.server.runtime_boxes().process()->authority->certificate_pem(),
          "application/x-pem-file"};
}

HttpResponse get_api_description(const ApiCall& /*call*/) {
  return {200, std::string(api_description), "application/json"};
}

struct ApiRoute {
  std::string_view method;
  std::string_view path;  // `*` is one segment
  HttpResponse (*answer)(const ApiCall&);
  std::vector<std::string_view> parameters{};
};

const std::vector<ApiRoute>& api_routes() {
  static const std::vector<ApiRoute> routes{
      {"POST", "/v1/sandboxes", create_sandbox},
      {"GET", "/v1/sandboxes", list_sandboxes, {"after", "limit", "label"}},
      {"GET", "/v1/sandboxes/*", get_sandbox, {"id"}},
      {"PATCH", "/v1/sandboxes/*", update_sandbox, {"id"}},
      {"DELETE", "/v1/sandboxes/*", delete_sandbox, {"id"}},
      {"GET", "/v1/sandboxes/*/records", stream_records, {"id", "follow"}},
      {"GET", "/v1/held", list_held_requests, {"sandbox"}},
      {"GET", "/v1/held/*", get_held_request},
      {"POST", "/v1/held/*/answer", answer_held_request},
      {"GET", "/v1/grants", list_temporary_grants},
      {"DELETE", "/v1/grants/*", revoke_temporary_grant},
      {"GET", "/v1/ca", get_authority},
      {"GET", "/v1/openapi.json", get_api_description},
  };
  return routes;
}

// What stands for the `*`, if the path is the route's.
std::optional<std::string> match_api_route(const ApiRoute& route, std::string_view path) {
  const auto wanted = split(route.path, "/");
  const auto given = split(path, "/");
  if (wanted.size() != given.size()) return std::nullopt;
  std::string subject;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == "*" ? given[i].empty() : wanted[i] != given[i]) return std::nullopt;
    if (wanted[i] == "*") subject = percent_decode(given[i]);
  }
  return subject;
}

}  // namespace

HttpResponse api_error(ApiCode code, std::string_view message) {
  return api_reply(code.status, json::object{{"error", code.name}, {"message", printable(message)}});
}

HttpResponse answer_api_call(const ApiServices& services, const RequestHead& head,
                             std::string_view body) try {
  std::vector<std::string_view> methods;
  for (const ApiRoute& route : api_routes()) {
    auto subject = match_api_route(route, target_path(head));
    if (subject && route.method == head.method)
      return route.answer(
          {services, head, body, *std::move(subject), CallQuery(head.target, route.parameters)});
    if (subject) methods.push_back(route.method);
  }
  if (methods.empty())
    return api_error(api_codes::not_found, "there is no such call; GET /v1/openapi.json lists them");
  const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
  HttpResponse refusal = api_error(api_codes::method_not_allowed, "this path takes " + allowed);
  refusal.fields.add("Allow", allowed);
  return refusal;
} catch (const ApiFailure& failure) {
  return api_error(failure.code, failure.what());
}

}  // namespace keyweir
