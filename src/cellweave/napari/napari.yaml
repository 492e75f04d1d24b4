name: cellweave
display_name: cellweave
categories: [Segmentation, IO]
contributions:
  commands:
    - id: cellweave.read
      title: Open a cellweave result
      python_name: cellweave.napari.layers:get_reader
    - id: cellweave.segment
      title: Segment cells in 3D
      python_name: cellweave.napari.segmenting:SegmentWidget
    - id: cellweave.colour
      title: Colour cells by a measurement
      python_name: cellweave.napari.colouring:ColourWidget
  readers:
    - command: cellweave.read
      filename_patterns: ["*run.json"]
      accepts_directories: true
  widgets:
    - command: cellweave.segment
      display_name: Segment
    - command: cellweave.colour
      display_name: Colour by
