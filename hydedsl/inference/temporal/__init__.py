"""Questions about time: filtering, smoothing, forecasts and steady states."""
