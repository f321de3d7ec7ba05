// The exchange's part in a call to a model. What is judged is what is sent, so the guard comes after the
// injector; what is counted is what the box sees, so the meter comes after the scrubber.

#include "providers/models/shared_counters.hpp"
#include "proxy/request/exchange.hpp"
#include "proxy/request/refusal_response.hpp"

namespace keyweir {

Exchange::Next Exchange::start_model_call() {
  const Broker& broker = snapshot_->broker;
  const ModelApi api = broker.model_api(*grant_);
  if (api == ModelApi::none && grant_->budgets().empty()) return {};
  const bool is_websocket = protocol_ == Route::Protocol::http1;
  auto call =
      ModelCall::start({api, *grant_, head_, is_websocket, broker.ledger(),
                        context_.runtime().buffered_bytes.get(), messages_ ? &message_tools_ : nullptr,
                        context_.shared_counters([this] { upload_turn_.run_later(); })});
  if (!call) return refuse_model_call(call.error());
  model_call_ = *std::move(call);
  return {};
}

void Exchange::prepare_model_call() {
  if (!outgoing_) outgoing_ = head_;
  model_call_->prepare(*outgoing_, !injector_ || !(injector_->needs_body() || injector_->rewrites_body()));
}

// The origin may have the call's start, but never a whole call.
Exchange::Event Exchange::refuse_model_call(const Refusal& refusal) {
  if (audit_.status == 0 && refusal.status < 500) audit_.note_denial();
  if (model_call_ && model_call_->is_between_messages()) {
    client_->send_data(websocket_refusal(refusal));
    client_->send_end({});
  }
  return failure(refusal);
}

void Exchange::record_usage() {
  ModelUsage usage = model_call_->finish();
  audit_.details.model = std::move(usage.model);
  audit_.details.tokens_in = usage.tokens_in;
  audit_.details.tokens_out = usage.tokens_out;
  audit_.details.are_tokens_estimated = usage.is_estimated;
}

}  // namespace keyweir
