#include "proxy/request/exchange_state.hpp"

#include <utility>

namespace keyweir {

ExchangeState::Action ExchangeState::on(Event event) {
  if (phase_ == Phase::record) return Action::wait;
  if (event == Event::failed) return enter(Phase::record, Action::fail);
  if (event == Event::aborted) return enter(Phase::record, Action::abort);
  if (event == Event::request_ended) has_request_ended_ = true;
  if (phase_ < Phase::fetch_credential) return before_grant(event);
  if (event == Event::reloaded || event == Event::reconsider || event == Event::upheld) return review(event);
  return phase_ < Phase::relay ? before_relay(event) : during_relay(event);
}

ExchangeState::Action ExchangeState::before_grant(Event event) {
  if (phase_ == Phase::discard_body)
    return has_request_ended_ ? enter(Phase::record, Action::deny) : Action::wait;
  if (event == Event::reloaded && phase_ != Phase::admit) return Action::await_turn;
  const bool has_more_to_judge =
      phase_ == Phase::admit
          ? event == Event::admitted
          : event == Event::reconsider || event == Event::body_grew || event == Event::request_ended;
  if (has_more_to_judge) return enter(Phase::authorize, Action::authorize);
  if (phase_ == Phase::admit && event == Event::answered) return enter(Phase::record, Action::complete);
  if (phase_ != Phase::authorize) return Action::wait;
  switch (event) {
    case Event::needs_body:
      return enter(Phase::read_body, Action::ask_for_body);
    case Event::denied_after_body:
      if (!has_request_ended_) return enter(Phase::discard_body, Action::ask_for_body);
      [[fallthrough]];
    case Event::denied:
      return enter(Phase::record, Action::deny);
    case Event::granted:
      return enter(Phase::fetch_credential, Action::fetch_credential);
    default:
      return Action::wait;
  }
}

ExchangeState::Action ExchangeState::review(Event event) {
  is_under_review_ = event != Event::upheld;
  if (is_under_review_) return event == Event::reloaded ? Action::await_turn : Action::review;
  return std::exchange(has_missed_connection_, false) ? Action::connect : Action::wait;
}

ExchangeState::Action ExchangeState::before_relay(Event event) {
  if (phase_ == Phase::fetch_credential) {
    if (event == Event::credential_ready) return enter(Phase::connect, Action::connect);
    if (event == Event::needs_rewriting) return enter(Phase::attach, Action::attach);
    if (event != Event::needs_body) return Action::wait;
    if (!has_request_ended_) return enter(Phase::gather_body, Action::ask_for_body);
    return enter(Phase::attach, Action::attach);
  }
  if (phase_ == Phase::gather_body && has_request_ended_) return enter(Phase::attach, Action::attach);
  if (phase_ == Phase::attach && event == Event::attached) return enter(Phase::connect, Action::connect);
  if (phase_ != Phase::connect || event != Event::connected) return Action::wait;
  has_missed_connection_ = is_under_review_;
  if (is_under_review_) return Action::wait;
  ++attempts_;
  return enter(Phase::relay, Action::send_request);
}

ExchangeState::Action ExchangeState::during_relay(Event event) {
  switch (event) {
    case Event::request_ended:
      return phase_ == Phase::relay ? Action::end_request : Action::wait;
    case Event::request_sent:  // to leave the origin's stream before its end would reset it
      return has_response_ended_ && has_origin_ended_ ? enter(Phase::record, Action::complete) : Action::wait;
    case Event::upgraded:  // the box's side goes on, in the new protocol
      has_request_ended_ = false;
      return Action::wait;
    case Event::origin_ended:
      has_origin_ended_ = true;
      return Action::wait;
    case Event::early_success:
      has_response_ended_ = true;
      return Action::wait;
    case Event::success_relayed:
    case Event::other_relayed:
      has_response_ended_ = true;
      // An origin that accepts early may still want the rest of the body. One that refuses does not.
      if (event == Event::success_relayed && phase_ == Phase::relay && !has_request_ended_)
        return Action::wait;
      return enter(Phase::record, Action::complete);
    case Event::origin_declined:
    case Event::origin_hung_up:
    case Event::origin_lost:
      return lose_origin(event);
    default:
      return Action::wait;
  }
}

ExchangeState::Action ExchangeState::lose_origin(Event event) {
  if (has_response_ended_) return enter(Phase::record, Action::complete);
  if (has_origin_ended_) return enter(Phase::flush, Action::wait);
  if (event == Event::origin_lost || attempts_ >= most_attempts) return enter(Phase::record, Action::fail);
  // A connection's first request is the one that an origin does not turn down.
  const bool may_reuse = event == Event::origin_declined && attempts_ == 1;
  return enter(Phase::connect, may_reuse ? Action::connect : Action::connect_afresh);
}

}  // namespace keyweir
