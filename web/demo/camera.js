/** The visitor's camera, as a source of frames. */
export class Camera {
    #video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
    /** @type {Promise<MediaStream> | undefined} */
    #request;
    #onFrame;
    #onStop;
    #callback = 0;

    /**
     * @param {() => void} onFrame Called for each new frame.
     * @param {() => void} onStop Called when it stops, is unplugged, or fails to start.
     */
    constructor(onFrame, onStop) {
        this.#onFrame = onFrame;
        this.#onStop = onStop;
    }

    /** Asks the visitor's leave. A `stop` meanwhile is heeded. */
    async start() {
        const request = (this.#request = requestStream());
        try {
            const stream = await request;
            if (this.#request !== request) return;
            stream.getVideoTracks()[0].onended = () => this.stop();
            this.#video.srcObject = stream;
            await this.#video.play();
            if (this.#request === request) this.#watch();
        } catch (error) {
            if (this.#request !== request) return;
            this.stop();
            throw error;
        }
    }

    #watch() {
        this.#callback = this.#video.requestVideoFrameCallback(() => this.#watch());
        this.#onFrame();
    }

    /** Releases the device, so that its light goes out. */
    stop() {
        this.#request?.then((stream) => stream.getTracks().forEach((track) => track.stop())).catch(() => {});
        this.#request = undefined;
        this.#video.cancelVideoFrameCallback(this.#callback);
        this.#video.srcObject = null;
        this.#onStop();
    }

    /** The latest frame, for the caller to close; or nothing while the camera is off. */
    async frame() {
        return this.#video.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA
            ? createImageBitmap(this.#video)
            : undefined;
    }
}

async function requestStream() {
    if (!navigator.mediaDevices) throw new Error("a page needs HTTPS, or this computer's own address, to ask for one");
    return navigator.mediaDevices.getUserMedia({ video: { width: 1280, height: 720 } });
}
