"""What both SVMs say when float64 cannot hold their optimum."""


def cancellation_advice(row: int) -> str:
    """Name the cause, which no setting of the solver can cure."""
    return (
        f"Far rows of both classes, such as row {row}, need scores that cancel to rounding in "
        "float64. Replace their placeholders or outliers"
    )
