#include "proxy/exchange.hpp"
#include "proxy/logbook.hpp"
#include "proxy/refusal_response.hpp"

namespace keyweir {

// What could not be parsed starts no exchange.
void ExchangeStarter::on_bad_request(const Refusal& refusal, const RequestHead& head,
                                     StreamHandle<ServerStream> client) {
  Logbook logbook(worker_);
  logbook.note_request(head.method, head.target);
  if (const auto& origin = approach_.origin) logbook.note_place({origin->host, origin->port}, origin->scheme);
  logbook.note_refusal(refusal);
  if (client) logbook.status = send_refusal(*client, head, refusal);
}

}  // namespace keyweir
