"""Filling a segmentation's closed surfaces with voxels. It runs as a worker, on Slicer's own converter."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import slicer
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from anatsim.cli.command import BAD_INPUT
from anatsim.cli.feedback import Worker
from anatsim.errors import InputError
from anatsim.scene.segmentations import SURFACE, write_segmentation


def handOver(node: Any, folder: Path) -> None:
    """Leave a node's surfaces in a folder, as raw bytes. Slicer's own writer takes a second to compress them."""
    segments = node.GetSegmentation()
    members = list(map(segments.GetNthSegment, range(segments.GetNumberOfSegments())))
    for number, segment in enumerate(members):
        writer = vtkXMLPolyDataWriter()
        writer.SetInputData(segment.GetRepresentation(SURFACE))
        writer.SetFileName(str(folder / f"{number}.vtp"))
        writer.SetCompressorTypeToNone()
        writer.EncodeAppendedDataOff()
        if not writer.Write():
            raise OSError(f"{folder}: could not be written to. Check the free space.")
    request = {
        "name": node.GetName(),
        "conversion": segments.SerializeAllConversionParameters(),
        "segments": [segment.GetName() for segment in members],
    }
    (folder / "request.json").write_text(json.dumps(request))


def fill(folder: Path, path: Path) -> None:
    """Write what `handOver` left as a .seg.nrrd file."""
    request, scene = json.loads((folder / "request.json").read_bytes()), slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", request["name"])
    node.SetSourceRepresentationToClosedSurface()
    node.GetSegmentation().DeserializeConversionParameters(request["conversion"])
    for number, name in enumerate(request["segments"]):
        reader, segment = vtkXMLPolyDataReader(), slicer.vtkSegment()
        reader.SetFileName(str(folder / f"{number}.vtp"))
        reader.Update()
        segment.SetName(name)
        segment.AddRepresentation(SURFACE, reader.GetOutput())
        node.GetSegmentation().AddSegment(segment)
    write_segmentation(node, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--worker")
    args, factory = parser.parse_args(), slicer.vtkSegmentationConverterFactory.GetInstance()
    # In the application, the Segmentations module does this.
    factory.RegisterConverterRule(rule := slicer.vtkClosedSurfaceToBinaryLabelmapConversionRule())
    try:
        fill(args.folder, args.output)
    except InputError as error:
        Worker(args.worker).say("error", str(error))
        sys.exit(BAD_INPUT)
    factory.UnregisterConverterRule(rule)
