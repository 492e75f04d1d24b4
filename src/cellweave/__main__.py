from cellweave.cli import app

app(prog_name="cellweave")
