"""Finance, databases and time series."""

from typing import Any

import numpy as np

from ..job import F32, Array, Function, Library, Rng, Values
from ..libraries import torch_peer
from .define import job


def options(rng: Rng, n: int) -> Values:
    return {"spot": rng.random(n, F32) * 40 + 80, "strike": rng.random(n, F32) * 40 + 80}


def calls(t: Library, _: Library, spot: Array, strike: Array, years: Array, rate: float, sigma: float) -> Array:
    spread = sigma * years.sqrt()
    d = ((spot / strike).log() + (rate + 0.5 * sigma * sigma) * years) / spread
    return spot * t.special.ndtr(d) - strike * (-rate * years).exp() * t.special.ndtr(d - spread)


@job(
    lambda rng, n: options(rng, n) | {"years": rng.random(n, F32) + 0.25, "rate": 0.02, "sigma": 0.3},
    [(1001,)],
    (1_000_000,),
    (50_000_000,),
    {"torch.compile": torch_peer(calls, compiled=True)},
    tolerance=1e-5,
)
def black_scholes(prange: Function) -> Function:
    series = np.array([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153], F32)
    one, half = F32(1), F32(0.5)

    def loops(spot: Array, strike: Array, years: Array, rate: float, sigma: float) -> Any:
        dst = np.zeros_like(spot)
        for i in prange(len(spot)):
            spread = sigma * np.sqrt(years[i])
            d = (np.log(spot[i] / strike[i]) + (rate + half * sigma * sigma) * years[i]) / spread
            for x, weight in ((d, spot[i]), (d - spread, -strike[i] * np.exp(-rate * years[i]))):
                k, tail = one / (one + F32(0.2316419) * abs(x)), F32(0)
                for term in series:
                    tail = k * (term + tail)
                tail *= F32(0.39894228) * np.exp(-half * x * x)
                dst[i] += weight * (one - tail if x > 0 else tail)
        return dst

    return loops


@job(lambda rng, n: options(rng, n) | {"up": 0.02, "discount": 0.9999}, [(3,)], (1000,), (100_000,), tolerance=1e-5)
def binomial_puts(prange: Function) -> Function:
    levels = 256

    def loops(spot: Array, strike: Array, up: float, discount: float) -> Any:
        dst = np.empty_like(spot)
        growth = np.exp(up * np.arange(-levels, levels + 1).astype(F32))
        for i in prange(len(spot)):
            value = np.maximum(strike[i] - spot[i] * growth[::2], F32(0))
            for t in range(levels - 1, -1, -1):
                level = growth[levels - t :]
                for j in range(t + 1):
                    held = discount * F32(0.5) * (value[j] + value[j + 1])
                    value[j] = max(held, strike[i] - spot[i] * level[2 * j])
            dst[i] = value[0]
        return dst

    return loops


def orders(rng: Rng, n: int) -> Values:
    return {
        "key": rng.integers(0, 25, n, np.uint8),
        "day": rng.integers(0, 2500, n, np.int32),
        "price": rng.integers(0, 10_000_000, n, np.int32),
        "discount": rng.integers(0, 11, n, np.uint8),
        "cutoff": 2000,
    }


@job(orders, [(5001,)], (4_000_000,), (100_000_000,))
def group_by(prange: Function) -> Function:
    parts = 64

    def loops(key: Array, day: Array, price: Array, discount: Array, cutoff: int) -> Any:
        totals = np.zeros((parts, 256), np.int64)
        for part in prange(parts):
            for i in range(len(key) * part // parts, len(key) * (part + 1) // parts):
                totals[part, key[i]] += np.int64(price[i]) * (100 - np.int64(discount[i])) * (day[i] < cutoff)
        return totals.sum(axis=0)

    return loops


@job(
    lambda rng, b, n, window: {"src": rng.standard_normal((b, n), F32), "window": window},
    [(3, 301, 50)],
    (500, 5000, 60),
    (5000, 20000, 60),
    tolerance=1e-5,
)
def rolling_deviation(prange: Function) -> Function:
    def loops(src: Array, window: int) -> Any:
        dst = np.empty((len(src), src.shape[1] - window + 1), F32)
        for b in prange(len(src)):
            total = squares = 0.0
            for i in range(src.shape[1]):
                new, old = np.float64(src[b, i]), np.float64(src[b, i - window] if i >= window else 0)
                total += new - old
                squares += new * new - old * old
                if i >= window - 1:
                    dst[b, i - window + 1] = np.sqrt(max(squares / window - (total / window) ** 2, 0.0))
        return dst

    return loops
