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
