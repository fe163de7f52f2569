// Starts `weft lsp` when the first Weft file is opened.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = (context) => {
    const server = { command: workspace.getConfiguration("weft").get("command"), args: ["lsp"] };
    const fileEvents = workspace.createFileSystemWatcher("**/*.weft");
    context.subscriptions.push(fileEvents);
    client = new LanguageClient("weft", "Weft", server, {
        documentSelector: [{ language: "weft" }],
        synchronize: { fileEvents },
    });
    return client.start();
};

exports.deactivate = () => client?.stop();
