"""BOP's tasks: what they are called, and the figures that sum each up."""

# Each task's official file, and the keys of its summary. The first key is what it ranks by.
BOP_TASKS = {
    "localization": (
        "scores_bop19",
        {
            "AR": "bop19_average_recall",
            "VSD": "bop19_average_recall_vsd",
            "MSSD": "bop19_average_recall_mssd",
            "MSPD": "bop19_average_recall_mspd",
        },
    ),
    "detection": (
        "scores_bop24",
        {
            "AP": "bop24_mAP",
            "MSSD": "bop24_mAP_mssd",
            "MSPD": "bop24_mAP_mspd",
            "MSSD mm": "bop24_mAP_mssd_mm",
        },
    ),
    "bbox": ("scores_bop22_coco_bbox", {key: key for key in ("AP", "AP50", "AP75", "AR100")}),
    "segm": ("scores_bop22_coco_segm", {key: key for key in ("AP", "AP50", "AP75", "AR100")}),
}

# The errors of poses, and what their thresholds count.
ERRORS = {
    "vsd": ("VSD", "Share of the visible surface"),
    "mssd": ("MSSD", "Share of the diameter"),
    "mspd": ("MSPD", "Pixels"),
    "mssd_mm": ("MSSD mm", "Millimetres"),
}

TITLES = {
    "localization": "6D localization",
    "detection": "6D detection",
    "bbox": "2D detection",
    "segm": "2D segmentation",
    "nocs": "Category-level poses",
}
