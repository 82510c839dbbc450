"""A Gradio app to run `gradio_caption.py` against, on loopback: python gradio_site.py PORT PASSWORD

The user is `artist`. Each call is appended to calls.jsonl in the current folder.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GRADIO_TEMP_DIR"] = str(Path("gradio-files").absolute())

import gradio as gr
from PIL import ImageDraw


def caption(image, prompt):
    with Path("calls.jsonl").open("a") as calls:
        print(json.dumps({"prompt": prompt, "corner": image.getpixel((0, 0))}), file=calls)
    time.sleep(0.5)  # Where a model would run.
    ImageDraw.Draw(image).text((4, 4), prompt)
    return image


with gr.Blocks() as demo:
    image = gr.Image(type="pil", sources="upload", elem_id="image")
    prompt = gr.Textbox(label="Prompt")
    generate = gr.Button("Generate")
    result = gr.Image(format="png", elem_id="result")
    generate.click(caption, [image, prompt], result, concurrency_limit=4)

port, password = sys.argv[1:]
demo.launch(
    server_name="127.0.0.1",
    server_port=int(port),
    auth=("artist", password),
    theme=gr.themes.Base(font=["sans-serif"], font_mono=["monospace"]),
    ssr_mode=False,
)
