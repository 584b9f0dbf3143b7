"""Why a method scores what it does: breakdowns, causes of failure and intervals."""
