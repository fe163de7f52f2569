# Each target first installs what it needs; see docs/building.md. The build itself is CMake's.
BUILD ?= build
DEVICE ?= best
PORT ?= 8000
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
BENCH_FLAGS ?=

# With relative paths, the wheel's build and a clone's find this one's objects in ccache.
export CCACHE_BASEDIR ?= $(or $(shell ccache -k base_dir 2>/dev/null),$(CURDIR))

WEFT = $(BUILD)/bin/weft
WITH_TOOLS = PATH="$(CURDIR)/.venv/bin:$$PATH" WEFT_BUILD_DIR="$(BUILD)"
PYTEST = $(WITH_TOOLS) python -m pytest -q -n auto --dist worksteal $(PYTEST_FLAGS)

.PHONY: all configure everything demo web-demo test test-slow lint format bench clean
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD) --target weft_product

configure:
	@scripts/setup build
	@[ -f $(BUILD)/build.ninja -a -z "$(strip $(CMAKE_FLAGS))" ] || cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

everything: configure
	@cmake --build $(BUILD)

# The default is NASA's portrait of Eileen Collins, which is in the public domain and comes with scikit-image.
export IMAGE
demo: all
	@[ -n "$$IMAGE" ] || scripts/setup demo
	@image=$${IMAGE:-$$(echo .venv/lib/python*/site-packages/skimage/data/astronaut.png)}; \
	$(WEFT) run examples/workloads/unsharp.weft "src=$$image" dst=$(BUILD)/demo.png --device $(DEVICE) --lossy --time && \
	echo "Sharpened $$image into $(BUILD)/demo.png"

# Its first photograph is Rachel Michetti's, under CC0, and also comes with scikit-image.
web-demo: all
	@scripts/setup demo
	@cmake --build $(BUILD) --target weft_web_demo
	@cp .venv/lib/python*/site-packages/skimage/data/coffee.png $(BUILD)/web-demo/photograph.png
	.venv/bin/python scripts/serve-isolated $(BUILD)/web-demo $(PORT)

test:
	@scripts/setup build test
	@$(MAKE) --no-print-directory everything
	$(WITH_TOOLS) ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -j $$(nproc)
	$(PYTEST)

# CMake runs again so that it finds the AArch64 compiler and emulator.
test-slow: configure
	@scripts/setup test slow emscripten
	@cmake $(BUILD) >/dev/null && cmake --build $(BUILD)
	GTEST_FILTER='*aarch64*' ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -R cpu_test
	$(PYTEST) -m slow

lint: configure
	@scripts/setup lint
	@scripts/lint $(BUILD)

format:
	@scripts/setup build lint
	@scripts/lint --fix

bench: all
	@scripts/setup bench
	.venv/bin/python -m bench prepare $(BENCH_FLAGS)
	.venv/bin/python -m bench --weft $(WEFT) $(BENCH_FLAGS)

clean:
	rm -rf $(BUILD)
