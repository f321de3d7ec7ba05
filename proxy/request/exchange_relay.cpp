#include <fmt/core.h>

#include "proxy/request/exchange.hpp"
#include "proxy/request/messages.hpp"

namespace keyweir {
namespace {

constexpr int most_interim_responses = 100;
constexpr int most_backlog_pieces = 8;  // in a turn
constexpr std::size_t gathered_piece_bytes = std::size_t{64} << 10;
constexpr std::chrono::seconds longest_round_trip{1};

}  // namespace

// The request.

Exchange::Next Exchange::send_request() {
  audit_.note_address(checkout_.address());
  if (const Next failed = check_address_again()) return failed;
  const bool is_first = !audit_.was_sent;
  // Many origins never answer `Expect` in HTTP/2, where few clients send it.
  if (is_first && checkout_.is_http2() && !client_->is_http2() && !head_.body.is_empty()) ask_for_body();
  // What was taken in before the grant has yet to be rewritten, unless a job or an earlier attempt did that.
  const bool must_rewrite = injector_ && !outgoing_ && injector_->rewrites_body();
  if (const Next failed = is_first && injector_ ? attach() : Next()) return failed;
  if (is_first && model_call_) prepare_model_call();
  audit_.was_sent = true;
  origin_ = checkout_.open(outgoing_ ? *outgoing_ : head_, from_origin_);
  if (!is_first || !(must_rewrite || model_call_)) {
    body_.begin_attempt();
    return send_piece();
  }
  const std::string gathered = std::exchange(body_.bytes, {});
  const bool has_ended = state_.has_request_ended();
  const Next failed = must_rewrite ? send_up(gathered, has_ended) : pass_on(gathered, has_ended);
  return failed ? failed : end_if_sent();
}

// Of what was gathered, or else of what waits for the guard.
Exchange::Next Exchange::send_piece() {
  if (body_.has_unsent()) {
    body_.send_unsent(*origin_, gathered_piece_bytes);
  } else if (const Next failed = has_unjudged_bytes() ? pass_on({}, false) : Next()) {
    return failed;
  }
  return end_if_sent();
}

void Exchange::resume_upload() {
  if (has_left() || !origin_ || state_.is_under_review()) return;
  guarded([this] { step(send_piece()); });
  regulate();
}

Exchange::Next Exchange::end_if_sent() {
  if (!state_.has_request_ended() || has_upload_backlog()) return {};
  origin_->send_end(trailers_);
  return state_.has_response_ended() && !is_request_sent() ? Next() : Event::request_sent;
}

// The secret goes into a copy, so what is judged again, logged or quoted never holds it.
Exchange::Next Exchange::attach() {
  filter_ = &injector_->filter_response(*this);
  if (outgoing_) return {};  // a job has done it
  outgoing_.emplace().fields.make_room();
  *outgoing_ = head_;
  const auto attached = injector_->attach(*outgoing_, injector_->needs_body() ? &body_.bytes : nullptr);
  return attached ? Next() : failure(attached.error());
}

void Exchange::FromClient::on_data(std::string_view bytes) {
  self.guarded([&] { self.on_request_data(bytes); });
}

void Exchange::FromClient::on_end(Fields& trailers) {
  self.guarded([&] { self.on_request_end(trailers); });
}

void Exchange::on_request_data(std::string_view bytes) {
  audit_.bytes_up += bytes.size();
  if (state_.phase() != Phase::discard_body) {
    if (const Next next = !origin_    ? gather(bytes)
                          : messages_ ? judge_messages(bytes)
                                      : send_up(bytes, false))
      step(next);
  }
  regulate();
}

Exchange::Next Exchange::gather(std::string_view bytes) {
  if (model_call_ && audit_.was_sent)
    return Event::failed;  // with the origin's failure: a replay is not judged
  const std::size_t most = most_body_bytes();
  if (grant_ && body_.bytes.size() + bytes.size() > most) return failure(too_large_to_gather(most));
  if (!body_.gather(bytes, grant_ ? most : std::max(most, snapshot_->limits.json_bytes)))
    return failure({RefusalCode::overloaded, "The proxy's buffers are full."});
  return Event::body_grew;
}

Exchange::Next Exchange::send_up(std::string_view bytes, bool last) {
  std::string rewritten;
  if (injector_ && injector_->rewrites_body()) {
    if (const auto done = injector_->rewrite_body(bytes, last, rewritten); !done)
      return failure(done.error());
    bytes = rewritten;
  }
  return pass_on(bytes, last);
}

Exchange::Next Exchange::pass_on(std::string_view bytes, bool last) {
  if (body_.has_unsent()) body_.send_unsent(*origin_, SIZE_MAX);  // they come first
  if (model_call_) {
    const auto cleared = model_call_->write(bytes, last);
    if (!cleared) return refuse_model_call(cleared.error());
    bytes = *cleared;
  }
  body_.keep_for_replay(bytes, most_body_bytes(), checkout_.origin_may_decline());
  origin_->send_data(bytes);
  return {};
}

void Exchange::on_request_end(Fields& trailers) {
  trailers_ = std::move(trailers);
  clean_trailers(trailers_);
  if (!trailers_.empty()) drop_judged_trailers();
  if (injector_) injector_->clean_trailers(trailers_);
  step(Event::request_ended);
  if (has_upload_backlog() || !client_) regulate();
}

Exchange::Next Exchange::end_request() {
  const Next failed = send_up({}, true);
  return failed ? failed : end_if_sent();
}

void Exchange::on_origin_failure(const Refusal& refusal, ResponseObserver::Retry retry) {
  was_request_sent_ = origin_->has_sent_all();
  origin_ = nullptr;
  refusal_ = refusal;
  if (!body_.can_replay()) return tell(Event::origin_lost);
  if (retry == ResponseObserver::Retry::always) return tell(Event::origin_declined);
  const bool may_repeat = retry == ResponseObserver::Retry::if_idempotent && is_idempotent(head_.method);
  tell(may_repeat ? Event::origin_hung_up : Event::origin_lost);
}

// The response.

// Passes one part of the response through the scrubber, if there is one, and on to `head`, `data` and `end`.
template <class Part>
void Exchange::relay(const Part& part) {
  if (body_.can_replay()) body_.give_up_replay();
  is_timing_hold_back_ = false;
  guarded([&] { part(filter_ != nullptr ? *filter_ : static_cast<ResponseSink&>(*this)); });
  regulate();
}

void Exchange::FromOrigin::on_head(ResponseHead& head) {
  self.relay([&](ResponseSink& sink) { sink.head(head); });
}

void Exchange::FromOrigin::on_data(std::string_view bytes) {
  self.relay([&](ResponseSink& sink) { sink.data(bytes); });
}

void Exchange::FromOrigin::on_end(Fields& trailers) {
  self.tell(Event::origin_ended);
  self.relay([&](ResponseSink& sink) { sink.end(trailers); });
}

// An origin that has used up TCP's window goes on only a round trip later. A box can choose where that
// happens, so it must not pass for silence.
void Exchange::time_hold_back() {
  const auto round_trip = std::min<SteadyClock::duration>(checkout_.handshake_time(), longest_round_trip);
  hold_back_.set(SteadyClock::now() + ResponseFilter::silence + round_trip);
}

void Exchange::end_hold_back() {
  // A box can keep its share of the loop, or the connection, so busy that the rest of a secret waits for us.
  if (origin_ && origin_->is_held_up()) return time_hold_back();
  relay([this](ResponseSink&) { filter_->on_silence(); });
}

void Exchange::work_off_backlog() {
  relay([this](ResponseSink&) {
    for (int pieces = 0; pieces < most_backlog_pieces; ++pieces) {
      filter_->work();
      if (!client_ || !filter_->has_backlog() || client_->congested() || context_.loop().is_slice_over())
        break;
    }
  });
}

void Exchange::head(ResponseHead& head) {
  if (has_left()) return;
  if (head.is_interim() && ++interim_responses_ > most_interim_responses) {
    return fail({RefusalCode::upstream_protocol, "The origin sent too many interim responses."});
  }
  if (authorizer_->lists_tools()) start_listing(head);
  if (const auto fit = fit_for_box(head, grant_->origin(), head_.target); !fit) return fail(fit.error());
  if (head.status == 100) head_.fields.remove("Expect");  // the box no longer awaits it
  if (head.status == 101) step(Event::upgraded);
  if (!head.is_interim()) audit_.status = head.status;
  if (model_call_) model_call_->on_head(head);
  client_->send_head(head);
  end_if_whole();
}

void Exchange::data(std::string_view bytes) {
  if (has_left() || state_.has_response_ended()) return;
  send_down(model_call_ ? model_call_->on_data(bytes) : bytes);
  end_if_whole();
}

// A box that has a whole 2xx takes its upload for done, and may leave. An HTTP/2 origin may end its stream
// much later, once it has read the body, so the box's response ends without it.
void Exchange::end_if_whole() {
  if (head_.body.is_empty() || !has_succeeded() || state_.has_response_ended() || !client_->lacks_only_end())
    return;
  end_response({});
  step(Event::early_success);
}

void Exchange::send_down(std::string_view bytes) {
  const std::string listed = listing_ ? filter_listing(bytes) : "";
  if (listing_) bytes = listed;
  if (messages_) messages_->note_toward_box(bytes);
  audit_.bytes_down += bytes.size();
  client_->send_data(bytes);
}

void Exchange::end_response(const Fields& trailers) {
  if (model_call_) send_down(model_call_->on_end());
  if (listing_) send_down(std::exchange(listing_, nullptr)->finish());
  client_->send_end(trailers);
}

void Exchange::end(Fields& trailers) {
  if (has_left()) return;
  clean_trailers(trailers);
  if (!state_.has_response_ended()) end_response(trailers);
  if (!has_succeeded()) return step(Event::other_relayed);
  const bool is_sending = origin_ && state_.has_request_ended() && !is_request_sent();
  step(is_sending ? Event::early_success : Event::success_relayed);
}

// Called when something has moved.
void Exchange::regulate() {
  if (has_left()) return;
  // Once the box has its answer, it may leave, and nobody else ends a request whose origin has stopped
  // reading.
  const bool is_abandoned = state_.has_response_ended() && (!client_ || (origin_ && origin_->congested()));
  const Duration longest = is_abandoned ? snapshot_->limits.idle_timeout : snapshot_->limits.silence_timeout;
  state_.waits_for_peer() ? silence_.set(longest) : silence_.clear();
  apply_back_pressure();
}

// A side is read only while the other side keeps up, and the grant is not in doubt.
void Exchange::apply_back_pressure() {
  if (origin_ && has_upload_backlog() && !origin_->congested() && !state_.is_under_review() &&
      !(model_call_ && model_call_->awaits_verdict())) {
    upload_turn_.run_later();
  }
  const bool has_backlog = filter_ != nullptr && filter_->has_backlog();
  const bool is_client_full = client_ && client_->congested();
  const bool holds_origin = is_client_full || has_backlog || state_.is_under_review();
  if (has_backlog && !is_client_full) backlog_.run_later();
  if (origin_) origin_->pause(holds_origin);
  if (client_) {
    client_->pause(state_.is_under_review() || has_upload_backlog() ||
                   (messages_ && messages_->is_waiting()) ||
                   (origin_ ? origin_->congested() : !state_.takes_body_in()));
  }
  // Only the origin's silence ends a hold-back: neither our own pause nor anything that the box does.
  if (filter_ == nullptr || holds_origin || !filter_->waits_for_silence()) {
    is_timing_hold_back_ = false;
    hold_back_.clear();
  } else if (!std::exchange(is_timing_hold_back_, true)) {
    time_hold_back();
  }
}

void Exchange::on_silence() {
  fail({RefusalCode::upstream_timeout,
        fmt::format("Nothing was sent for {}.", format_duration(snapshot_->limits.silence_timeout))});
}

}  // namespace keyweir
