#include "proxy/request/exchange.hpp"

#include <fmt/core.h>

#include "base/os/log.hpp"
#include "proxy/request/messages.hpp"
#include "proxy/request/own_rules.hpp"
#include "proxy/request/refusal_response.hpp"
#include "proxy/request/signing_request.hpp"

namespace keyweir {

void ExchangeStarter::on_request(RequestHead head, StreamHandle<ServerStream> client) {
  if (is_signing_request(head))
    return answer_signing_request(context_, connection_info_.client, std::move(head), std::move(client));
  context_.loop()
      .spawn<Exchange>(context_, connection_info_.client, std::move(head), std::move(client))
      .start(connection_info_);
}

// What could not be parsed starts no exchange.
void ExchangeStarter::on_bad_request(const Refusal& refusal, const RequestHead& head,
                                     StreamHandle<ServerStream> client) {
  AuditScope audit(context_, connection_info_.client);
  audit.note_request(head.method, head.target);
  if (connection_info_.origin) audit.note_origin(*connection_info_.origin);
  audit.note_refusal(refusal);
  if (client) audit.status = send_refusal(*client, head, refusal);
}

Exchange::Exchange(SandboxContext& context, std::string_view address, RequestHead head,
                   StreamHandle<ServerStream> client)
    : context_(context),
      snapshot_(context.snapshot()),
      audit_(context, address),
      head_(std::move(head)),
      client_(std::move(client)) {}

void Exchange::start(const ConnectionInfo& connection_info) {
  client_->observe(from_client_);
  // HPACK makes a large head of a few bytes. It is kept twice: as it was judged, and with the secret.
  kept_head_.set(2 * size_of(head_));
  guarded([&] { step(admit_from(connection_info)); });
}

void Exchange::step(Next event) {
  const bool was_under_review = state_.is_under_review();
  bool has_moved = false;
  while (event) {
    const Phase before = state_.phase();
    const Action action = state_.on(*event);
    has_moved = has_moved || state_.phase() != before;
    event = perform(action);
  }
  if (state_.phase() == Phase::record) return record();
  if (state_.has_response_ended()) {
    unfinished_upload_.set(1);
    if (state_.has_request_ended()) client_ = nullptr;  // its leaving must not cut the body short
  }
  if (has_moved) return regulate();
  if (state_.is_under_review() != was_under_review) apply_back_pressure();
}

Exchange::Next Exchange::perform(Action action) {
  // clang-format off
  switch (action) {
    case Action::authorize:        return authorize();
    case Action::review:           return review();
    case Action::ask_for_body:     return ask_for_body();
    case Action::fetch_credential: return fetch_credential();
    case Action::attach:           return attach_in_job();
    case Action::connect:          return connect(false);
    case Action::connect_afresh:   return connect(true);
    case Action::send_request:     return send_request();
    case Action::end_request:      return end_request();
    case Action::await_turn:       turn_.run_later(); break;
    case Action::deny:             send_denial(); break;
    case Action::fail:             send_failure(); break;
    case Action::abort:            note_abort(); break;
    case Action::complete:
    case Action::wait:             break;
  }
  // clang-format on
  return {};
}

void Exchange::on_fault(const std::exception& error) {
  log_line(fmt::format("internal error: {}", error.what()));
  fail({RefusalCode::overloaded, "The proxy failed while it handled this request."});
}

void Exchange::tell(Event event) {
  guarded([&] { step(event); });
}

void Exchange::fail(const Refusal& refusal) { step(failure(refusal)); }

Exchange::Event Exchange::failure(const Refusal& refusal) {
  refusal_ = refusal;
  return Event::failed;
}

void Exchange::on_notice(Notice notice) {
  if (notice == Notice::stop || context_.is_retired()) {
    const auto code = notice == Notice::stop ? RefusalCode::proxy_stopped : RefusalCode::unknown_sandbox;
    if (grant_ && !is_answered()) audit_.note_refusal({code, {}});
    return tell(Event::aborted);
  }
  if (notice == Notice::reload) return context_.is_changing() ? tell(Event::reloaded) : void();
  if (authorizer_ && authorizer_->is_held()) fail({RefusalCode::not_approved, "The proxy is stopping."});
}

// Admit.

Exchange::Next Exchange::admit_from(const ConnectionInfo& connection_info) {
  auto origin = settle_origin(head_, connection_info);
  audit_.note_request(head_.method, head_.target);
  if (const Origin* known = origin ? &*origin : connection_info.origin ? &*connection_info.origin : nullptr) {
    audit_.note_origin(*known);
  }
  if (!origin) return failure(origin.error());
  auto admitted = admit(head_);
  if (!admitted) return failure(admitted.error());
  if (origin->host.text() == own_host) return answer_with_rules();
  protocol_ = admitted->is_websocket ? Route::Protocol::http1
              : connection_info.is_plain_http2 && origin->scheme == Scheme::http
                  ? Route::Protocol::plain_http2
                  : Route::Protocol::negotiated;
  authorizer_.emplace(context_, head_, *std::move(origin), *std::move(admitted), audit_,
                      [this] { tell(Event::reconsider); });
  return Event::admitted;
}

Exchange::Next Exchange::answer_with_rules() {
  if (const auto admitted = admit_rules_request(context_, head_); !admitted) return failure(admitted.error());
  const auto page = std::make_shared<RulesPage::Text>();
  const auto send = [this, page] {
    if (!*page) throw std::runtime_error("the page of rules was not written");
    send_rules_page(*client_, **page);
    audit_.note_own_answer((*page)->size());
    return Event::answered;
  };
  const Oversight& oversight = context_.services().oversight;
  *page = context_.box().rules_page.find(snapshot_, oversight);
  if (*page) return send();
  run_job(
      0,
      [page, oversight, snapshot = snapshot_] {
        *page = snapshot->state->rules_page.write(snapshot, oversight);
      },
      [this, send] { step(send()); });
  return {};
}

// Authorize.

Exchange::Next Exchange::authorize() {
  auto outcome = authorizer_->advance(body_.bytes, state_.has_request_ended() || head_.body.is_empty());
  if (const auto* waiting = std::get_if<Authorizer::Waiting>(&outcome))
    return waiting->wants_body ? Event::needs_body : Next();
  if (auto* refusal = std::get_if<Refusal>(&outcome)) {
    audit_.note_refusal(refusal_.emplace(std::move(*refusal)));
    body_.give_up_replay();
    return is_answered_after_body(authorizer_->contents()) ? Event::denied_after_body : Event::denied;
  }
  snapshot_ = context_.snapshot();
  audit_.note_grant(grant_.emplace(std::get<Grant>(std::move(outcome))));
  return follow_rules().value_or(Event::granted);
}

Exchange::Next Exchange::review() {
  auto outcome = authorizer_->review();
  if (const auto* refusal = std::get_if<Refusal>(&outcome)) return failure(*refusal);
  Grant* grant = std::get_if<Grant>(&outcome);
  if (grant == nullptr) return {};
  if (grant->provider() != grant_->provider()) {
    return failure({RefusalCode::no_matching_rule,
                    "The policy now gives this request another credential; send it again."});
  }
  grant_ = std::move(*grant);
  was_reviewed_ = true;
  if (messages_) message_turn_.run_later();
  return check_address_again().value_or(Event::upheld);
}

Exchange::Next Exchange::ask_for_body() {
  if (!awaits_continue()) return {};
  head_.fields.remove("Expect");
  client_->send_head({100});
  return {};
}

// Fetch the credential.

Exchange::Next Exchange::fetch_credential() {
  if (const Next refused = start_model_call()) return refused;
  injector_ = snapshot_->broker.make_injector(*grant_, head_);
  if (!injector_) return Event::credential_ready;
  if (state_.has_request_ended()) injector_->clean_trailers(trailers_);
  if (injector_->has_secrets()) return check_credential();
  wakeup_.emplace(context_.loop(), [this] { guarded([this] { step(check_credential()); }); });
  return injector_->fetch(wakeup_->callback()) ? check_credential() : Next();
}

Exchange::Next Exchange::check_credential() {
  if (const auto fetched = injector_->fetched(); !fetched) return failure(fetched.error());
  if (!injector_->needs_body()) {
    const bool is_slow = !body_.bytes.empty() && injector_->rewrites_body() &&
                         is_slow_to_read_whole(head_.fields, body_.bytes);
    return is_slow ? Event::needs_rewriting : Event::credential_ready;
  }
  if (std::max<std::uint64_t>(head_.body.bytes, body_.bytes.size()) > most_body_bytes())
    return failure(too_large_to_gather(most_body_bytes()));
  return Event::needs_body;
}

// A job borrows the body and the injector. A small body is left to `attach`, as if there were none.
Exchange::Next Exchange::attach_in_job() {
  if (!is_slow_to_read_whole(head_.fields, body_.bytes)) return Event::attached;
  const auto lent = std::make_shared<Attaching>(
      Attaching{std::move(injector_), head_, std::move(body_.bytes), state_.has_request_ended()});
  const auto take_back = [this, lent] {
    injector_ = std::move(lent->injector);
    outgoing_ = std::move(lent->head);
    body_.bytes = std::move(lent->body);
    step(lent->outcome.value() ? Event::attached : failure(lent->outcome->error()));
  };
  const auto work = [lent] { lent->outcome = lent->run(); };
  run_job(lent->body.size(), work, take_back);
  return {};
}

void Exchange::run_job(std::size_t bytes, std::function<void()> work, std::function<void()> then) {
  job_.emplace(context_, snapshot_, bytes, std::move(work), [this, then = std::move(then)] {
    if (!has_left()) guarded(then);
    regulate();
  });
}

// Connect.

Exchange::Next Exchange::connect(bool fresh) {
  Route route{grant_->origin(), protocol_, injector_ ? injector_->client_identity() : nullptr};
  // A client that takes trailers may be speaking gRPC, which needs HTTP/2.
  if (!head_.body.is_empty() && !client_->is_http2() && protocol_ == Route::Protocol::negotiated &&
      route.origin.scheme == Scheme::https && !head_.fields.find("TE")) {
    route.protocol = context_.pool()->protocol_for_upload(route, head_.body, awaits_continue());
  }
  const bool is_at_hand =
      checkout_.place(context_.pool(), std::move(route), !is_idempotent(head_.method), fresh);
  return is_at_hand ? Event::connected : Next();
}

void Exchange::on_connection() { tell(Event::connected); }

void Exchange::on_no_connection(const Refusal& refusal) { fail(refusal); }

Result<void, Refusal> Exchange::check_address(const IpAddress& address) const {
  return context_.check_address(*grant_, address);
}

// The grant may have changed since the address was dialled.
Exchange::Next Exchange::check_address_again() {
  if (!was_reviewed_ || !checkout_.address()) return {};
  const auto verdict = check_address(*checkout_.address());
  return verdict ? Next() : failure(verdict.error());
}

// Record.

void Exchange::send_denial() {
  audit_.status = send_refusal(*client_, head_, *refusal_, &authorizer_->contents());
}

// A response that has begun can only be aborted.
void Exchange::send_failure() {
  if (!is_answered()) audit_.note_refusal(*refusal_);
  if (!audit_.was_sent && refusal_->status == 403) audit_.note_denial();  // by a provider, past the policy
  if (audit_.status == 0) audit_.status = send_refusal(*client_, head_, *refusal_);
}

void Exchange::note_abort() {
  if (!authorizer_ || grant_) return;
  audit_.note_refusal(
      {authorizer_->is_held() ? RefusalCode::not_approved : RefusalCode::unreadable_body, {}});
}

// `audit_` writes the record when the loop destroys this object.
void Exchange::record() {
  if (has_left()) return;
  leave();
  // A box that awaits a 100 may never begin its body, and one of unknown length may be a conversation.
  const bool is_body_due =
      state_.has_request_ended() || (head_.body.is_exact() && (audit_.bytes_up > 0 || !awaits_continue()));
  const bool lacks_body = is_body_due && !is_request_sent();
  audit_.is_cut_short = audit_.was_sent && (!is_answered() || (has_succeeded() && lacks_body));
  if (authorizer_) authorizer_->withdraw();
  if (filter_ != nullptr) audit_.scrubbed = filter_->hits();
  if (model_call_) record_usage();
  checkout_.withdraw();
  origin_ = nullptr;
  client_ = nullptr;
}

}  // namespace keyweir
