export class WeftError extends Error {
    /**
     * @param {import("../weft.js").Status} status
     * @param {string} message
     */
    constructor(status, message) {
        super(message);
        this.name = "WeftError";
        this.status = status;
    }
}

/** @param {string} message */
export const invalidArgument = (message) => new WeftError("invalid argument", message);

/** @param {string} message */
export const unsupported = (message) => new WeftError("unsupported", message);

/** @type {(what: string, given: object, known: string[]) => void} Refuses a field that would have no effect. */
export function checkFields(what, given, known) {
    for (const [name, value] of Object.entries(given)) {
        if (value !== undefined && !known.includes(name))
            throw invalidArgument(`${what} cannot have '${name}', only ${known.join(", ")}`);
    }
}
