"""Draws whole networks' leads over their fastest peers as SVG.

The leads are read from the page, since a run may replace only some of its tables.
"""

import math
import re
from collections import Counter
from html import escape
from typing import NamedTuple

# By group, each workload's label.
NETWORKS = {
    "Conv nets": {
        "resnet50/b1": "ResNet-50, batch 1",
        "resnet50/b32": "ResNet-50, batch 32",
        "convnext_tiny/b32": "ConvNeXt-T, batch 32",
    },
    "Transformers": {
        "attention/bert_base_1x128": "BERT-base, 1 × 128 tokens",
        "attention/bert_base_16x384": "BERT-base, 16 × 384 tokens",
        "attention/vit_b16_b32": "ViT-B/16, batch 32",
        "attention/llama_prefill_4096": "Llama, 4 layers, 4,096 tokens",
    },
    "Diffusion": {
        "attention/sd15_unet": "Stable Diffusion 1.5 U-Net",
        "conv/sd_vae_decoder": "Stable Diffusion decoder",
        "unet/f32": "Diffusion Policy U-Net, batch 1",
    },
    "Decoding": {
        "decode/135m_cache_in_buffers": "Llama 135M, one token",
        "decode/1b_cache_in_buffers": "Llama 1B, one token",
    },
    "Training": {
        "train/gpt2_8x1024": "GPT-2, 8 × 1,024 tokens",
        "train/resnet50_b64": "ResNet-50, batch 64",
        "train/vit_s16_b64": "ViT-S/16, batch 64",
    },
}

# Mid-tones on no background, which show on light and dark pages.
INK, BAR_COLOUR, PARITY_COLOUR = "#768390", "#2f81f7", "#d9822b"

WIDTH, MARGIN, HEADER, FOOTER = 760, 8, 36, 22
PLOT_LEFT, PLOT_WIDTH = 330, 368
BAR, PITCH, GROUP_GAP = 13, 19, 9

CAPTION = re.compile(r"Measured by `.*` on ([^,]+)(?:,.*|\.)")


class Lead(NamedTuple):
    ratio: float
    card: str


def read_leads(page: str) -> dict[str, Lead]:
    """By workload, from the tables that have a column of leads."""
    leads, card, column = {}, "", None
    for line in page.splitlines():
        cells = [cell.strip(" `*") for cell in line.split("|")]
        if caption := CAPTION.fullmatch(line):
            card = caption[1]
        elif not line.startswith("|"):
            column = None
        elif "Lead" in cells:
            column = cells.index("Lead")
        elif column and cells[column].endswith("×"):
            leads[cells[1]] = Lead(float(cells[column].removesuffix("×")), card)
    return leads


def draw(page: str) -> str | None:
    """A bar for each of the networks that has a lead in the page, unless none has."""
    leads = read_leads(page)
    groups = {
        group: [(label, leads[name]) for name, label in labels.items() if name in leads]
        for group, labels in NETWORKS.items()
    }
    if not (drawn := [lead for bars in groups.values() for _, lead in bars]):
        return None
    [(card, _)] = Counter(lead.card for lead in drawn).most_common(1)
    scale = PLOT_WIDTH / math.ceil(max(lead.ratio for lead in drawn))

    parts, y = [_text(MARGIN, 18, f"Speed-up over the fastest peer, on {card}", 'font-size="15"')], HEADER
    for group, bars in groups.items():
        if bars:
            parts.append(_text(MARGIN, y + BAR - 2, group, 'font-weight="bold"'))
            for label, lead in bars:
                parts += _bar(y, label, lead, scale, card)
                y += PITCH
            y += GROUP_GAP
    return _svg(y + FOOTER, [*parts, *_parity(PLOT_LEFT + scale, y)])


def _bar(y: int, label: str, lead: Lead, scale: float, usual_card: str) -> list[str]:
    length, baseline = scale * lead.ratio, y + BAR - 2
    figure = f"{lead.ratio:.2f}×" + (f" (on {lead.card})" if lead.card != usual_card else "")
    return [
        _text(PLOT_LEFT - MARGIN, baseline, label, 'text-anchor="end"'),
        f'<rect x="{PLOT_LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{BAR_COLOUR}"/>',
        _text(PLOT_LEFT + max(length, scale) + 5, baseline, figure, 'font-weight="bold"'),
    ]


def _parity(x: float, bottom: int) -> list[str]:
    """The line at which Ferrule and the peer take the same time."""
    return [
        f'<path d="M{x:.1f} {HEADER - 6}V{bottom}" stroke="{PARITY_COLOUR}" stroke-width="1.5"/>',
        _text(x - 7, bottom + 14, "1×: level with the fastest peer", 'font-size="12"'),
    ]


def _text(x: float, y: int, words: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def _svg(height: int, parts: list[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
