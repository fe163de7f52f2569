// The protocol's messages. The only file here that knows JSON.
#include "lsp/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/syntax/encoding.h"
#include "formatter/formatter.h"
#include "lsp/channel.h"
#include "lsp/diagnostics.h"
#include "lsp/navigator.h"
#include "lsp/uri.h"

namespace weft::lsp {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Position, line, character)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, start, end)

namespace {

using Json = nlohmann::json;

enum class ErrorCode : int32_t {
    ParseError = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    InternalError = -32603,
    ServerNotInitialized = -32002,
    RequestFailed = -32803,
};

/// Thrown by the handler of a message.
struct Refusal {
    ErrorCode code = ErrorCode::RequestFailed;
    std::string message;
};

template <typename Value>
Value or_refuse(Result<Value> result) {
    if (!result) throw Refusal{.message = result.error().message};
    return std::move(*result);
}

/// Text comes from users' files, so bytes that are not UTF-8 are replaced rather than refused.
void send(Json message) {
    message["jsonrpc"] = "2.0";
    Channel::send(message.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void send_refusal(const Json& id, const Refusal& refusal) {
    send({{"id", id}, {"error", {{"code", refusal.code}, {"message", refusal.message}}}});
}

void notify(const char* method, Json parameters) { send({{"method", method}, {"params", std::move(parameters)}}); }

/// Runs `work`, and returns why it failed, if it did.
template <typename Work>
std::optional<Refusal> refusal_of(Work work) {
    try {
        work();
        return std::nullopt;
    } catch (const Refusal& refusal) {
        return refusal;
    } catch (const Json::exception& error) {
        return Refusal{ErrorCode::InvalidParams, error.what()};
    } catch (const std::exception& error) {
        return Refusal{ErrorCode::InternalError, error.what()};
    } catch (const Error& error) {
        return Refusal{ErrorCode::InternalError, error.message};
    }
}

Json capabilities() {
    constexpr int kWholeText = 1;
    return {{"textDocumentSync", {{"openClose", true}, {"change", kWholeText}, {"save", true}}},
            {"hoverProvider", true},
            {"definitionProvider", true},
            {"completionProvider", {{"triggerCharacters", Json::array({"."})}}},
            {"documentFormattingProvider", true}};
}

std::string uri_in(const Json& parameters) { return parameters.at("textDocument").at("uri").get<std::string>(); }

class Server {
  public:
    Status run() {
        while (!has_exited_) {
            // Checking waits for a pause, so that a burst of typing is checked once.
            while (!unchecked_.empty() && !channel_.has_input()) publish_next();
            const auto body = channel_.receive();
            if (!body) break;
            handle(Json::parse(*body, nullptr, false));
        }
        if (phase_ != Phase::ShutDown) return Error{"the editor left without asking for a shutdown"};
        return Ok{};
    }

  private:
    enum class Phase : uint8_t { New, Running, ShutDown };

    void handle(const Json& message) {
        if (message.is_discarded()) {
            distrust_documents();
            return send_refusal(nullptr, {ErrorCode::ParseError, "the message is not JSON in UTF-8"});
        }
        const auto id = message.find("id");
        const auto method = message.find("method");
        const bool is_request = id != message.end();
        const bool has_valid_id = is_request && (id->is_number() || id->is_string());
        if (method == message.end() || !method->is_string() || is_request != has_valid_id)
            return send_refusal(has_valid_id ? *id : Json(),
                                {ErrorCode::InvalidRequest, "this is no request or notification"});
        const Json none;
        const Json& parameters = message.contains("params") ? message.at("params") : none;
        const auto& name = method->get_ref<const std::string&>();
        if (is_request) {
            const auto refusal = refusal_of([&] { send({{"id", *id}, {"result", answer(name, parameters)}}); });
            if (refusal) send_refusal(*id, *refusal);
        } else if (const auto refusal = refusal_of([&] { take_note(name, parameters); })) {
            constexpr int kError = 1;
            distrust_documents();
            notify("window/logMessage", {{"type", kError}, {"message", name + ": " + refusal->message}});
        }
    }

    void distrust_documents() {
        for (auto& [uri, document] : workspace_.documents) document.may_be_stale = true;
    }

    Json answer(const std::string& method, const Json& parameters) {
        if (method == "initialize" && phase_ == Phase::New) {
            phase_ = Phase::Running;
            return {{"capabilities", capabilities()}, {"serverInfo", {{"name", "weft"}}}};
        }
        if (phase_ == Phase::New) throw Refusal{ErrorCode::ServerNotInitialized, "'initialize' must come first"};
        if (phase_ == Phase::ShutDown) throw Refusal{ErrorCode::InvalidRequest, "only 'exit' may follow 'shutdown'"};
        if (method == "initialize") throw Refusal{ErrorCode::InvalidRequest, "the server is already initialized"};
        if (method == "textDocument/hover") return hover(parameters);
        if (method == "textDocument/definition") return definition(parameters);
        if (method == "textDocument/completion") return completion(parameters);
        if (method == "textDocument/formatting") return formatting(parameters);
        if (method != "shutdown")
            throw Refusal{ErrorCode::MethodNotFound, fmt::format("there is no method '{}'", method)};
        phase_ = Phase::ShutDown;
        unchecked_.clear();
        return nullptr;
    }

    void take_note(const std::string& method, const Json& parameters) {
        has_exited_ = method == "exit";
        if (phase_ != Phase::Running) return;
        if (method == "textDocument/didOpen") {
            store(parameters, parameters.at("textDocument"));
        } else if (method == "textDocument/didChange") {
            for (const Json& change : parameters.at("contentChanges")) store(parameters, change);
        } else if (method == "textDocument/didClose") {
            workspace_.documents.erase(uri_in(parameters));
            notify("textDocument/publishDiagnostics", {{"uri", uri_in(parameters)}, {"diagnostics", Json::array()}});
            check_all_again();
        } else if (method == "textDocument/didSave" || method == "workspace/didChangeWatchedFiles") {
            check_all_again();
        }
    }

    void store(const Json& parameters, const Json& content) {
        if (content.contains("range")) throw Refusal{.message = "a change must hold the whole text"};
        const std::string uri = uri_in(parameters);
        Document document{path_of_uri(uri), content.at("text").get<std::string>(),
                          parameters.at("textDocument").at("version").get<int64_t>()};
        workspace_.documents[uri] = std::move(document);
        check_all_again();
        std::erase(unchecked_, uri);
        unchecked_.push_back(uri);
    }

    /// Any document may import the one that has changed.
    void check_all_again() {
        unchecked_.clear();
        for (const auto& [uri, document] : workspace_.documents) unchecked_.push_back(uri);
    }

    void publish_next() {
        constexpr int kError = 1;
        const std::string uri = std::move(unchecked_.back());
        unchecked_.pop_back();
        const Document& document = workspace_.documents.at(uri);
        std::vector<Diagnostic> diagnostics;
        if (const auto refusal = refusal_of([&] { diagnostics = diagnose(workspace_, document); }))
            diagnostics = {{.message = refusal->message}};
        Json list = Json::array();
        for (const auto& [range, message, origin] : diagnostics) {
            list.push_back({{"range", range}, {"severity", kError}, {"source", "weft"}, {"message", message}});
            if (const Result<Json> location = origin ? location_of(*origin) : Error())
                list.back()["relatedInformation"].push_back(
                    {{"location", *location}, {"message", "the mistake is here"}});
        }
        notify("textDocument/publishDiagnostics",
               {{"uri", uri}, {"version", document.version}, {"diagnostics", std::move(list)}});
    }

    Result<Json> location_of(const Place& place) const {
        const std::string uri = WEFT_TRY(workspace_.uri_of(place.path));
        return Json{{"uri", uri}, {"range", place.range}};
    }

    const Document& document_in(const Json& parameters) const {
        const auto found = workspace_.documents.find(uri_in(parameters));
        if (found == workspace_.documents.end()) throw Refusal{ErrorCode::InvalidParams, "that document is not open"};
        return found->second;
    }

    Json hover(const Json& parameters) const {
        const auto found = Navigator(workspace_, document_in(parameters)).hover(parameters.at("position"));
        if (!found) return nullptr;
        return {{"contents", {{"kind", "markdown"}, {"value", found->markdown}}}, {"range", found->range}};
    }

    Json definition(const Json& parameters) const {
        const auto found = Navigator(workspace_, document_in(parameters)).definition(parameters.at("position"));
        return found ? or_refuse(location_of(*found)) : Json();
    }

    Json completion(const Json& parameters) const {
        Json items = Json::array();
        for (const Completion& each :
             Navigator(workspace_, document_in(parameters)).completions(parameters.at("position"))) {
            Json item = {{"label", each.label}, {"kind", each.kind}, {"sortText", fmt::format("{:06}", items.size())}};
            if (!each.detail.empty()) item["detail"] = each.detail;
            if (!each.documentation.empty()) item["documentation"] = each.documentation;
            items.push_back(std::move(item));
        }
        return items;
    }

    /// A text that does not parse gets no edit, and no complaint beyond its diagnostics.
    Json formatting(const Json& parameters) const {
        const Document& document = document_in(parameters);
        if (document.may_be_stale)
            throw Refusal{.message =
                              "a message from the editor could not be read, so this text may be out of date; edit it, "
                              "or open it again"};
        const Result<std::string> formatted = formatter::format_file(document.path, document.text);
        Json edits = Json::array();
        if (!formatted || *formatted == document.text) return edits;
        const std::string text = syntax::normalise_text(document.text);
        const size_t lines = std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1);
        edits.push_back({{"range", Range{.end = {.line = lines}}}, {"newText", *formatted}});
        return edits;
    }

    Channel channel_;
    Workspace workspace_;
    std::vector<std::string> unchecked_;  ///< The URIs of documents whose diagnostics are due, the most urgent last.
    Phase phase_ = Phase::New;
    bool has_exited_ = false;
};

}  // namespace

Status serve() { return Server().run(); }

}  // namespace weft::lsp
