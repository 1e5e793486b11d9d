"""XYZ, WMS and WMTS for one raster, on loopback: `map_server.py RASTER`. It prints its port.

A tile fails while a file named `broken` lies beside the raster.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from osgeo import gdal

gdal.UseExceptions()
RASTER, ZOOM, HALF = Path(sys.argv[1]), 18, 20037508.342789244
SIDE = 2 * HALF / 2**ZOOM
LINK = 'xmlns:xlink="http://www.w3.org/1999/xlink"'
WMS = f"""<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms" {LINK}>
<Service><Name>WMS</Name></Service><Capability><Request><GetMap><Format>image/png</Format>
<DCPType><HTTP><Get><OnlineResource xlink:href="ADDRESS/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>scene</Name><Title>scene</Title><CRS>EPSG:3857</CRS>
<BoundingBox CRS="EPSG:3857" minx="-{HALF}" miny="-{HALF}" maxx="{HALF}" maxy="{HALF}"/></Layer>
</Capability></WMS_Capabilities>"""
WMTS = f"""<Capabilities version="1.0.0" xmlns="http://www.opengis.net/wmts/1.0"
xmlns:ows="http://www.opengis.net/ows/1.1"><Contents><Layer><ows:Identifier>scene</ows:Identifier>
<ows:WGS84BoundingBox><ows:LowerCorner>-180 -85</ows:LowerCorner><ows:UpperCorner>180 85</ows:UpperCorner>
</ows:WGS84BoundingBox><Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style>
<Format>image/png</Format><TileMatrixSetLink><TileMatrixSet>grid</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile" template="ADDRESS/tile/{{TileCol}}/{{TileRow}}"/></Layer>
<TileMatrixSet><ows:Identifier>grid</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
<TileMatrix><ows:Identifier>{ZOOM}</ows:Identifier><ScaleDenominator>{SIDE / 256 / 0.00028}</ScaleDenominator>
<TopLeftCorner>-{HALF} {HALF}</TopLeftCorner><TileWidth>256</TileWidth><TileHeight>256</TileHeight>
<MatrixWidth>{2**ZOOM}</MatrixWidth><MatrixHeight>{2**ZOOM}</MatrixHeight></TileMatrix>
</TileMatrixSet></Contents></Capabilities>"""


def picture(bounds, width=256, height=256):
    grid = {"dstSRS": "EPSG:3857", "outputBounds": bounds, "width": width, "height": height}
    file = RASTER.with_name("answer.png")
    gdal.Translate(str(file), gdal.Warp("", str(RASTER), format="MEM", resampleAlg="bilinear", **grid))
    return file.read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, kind = {name.upper(): value for name, value in parse_qsl(url.query)}, "image/png"
        if url.path.startswith("/tile"):
            column, row = map(int, url.path.split("/")[2:4])
            if RASTER.with_name("broken").exists() and column % 2 and row % 2:
                return self.send_error(404)
            west, north = column * SIDE - HALF, HALF - row * SIDE
            content = picture((west, north - SIDE, west + SIDE, north))
        elif "BBOX" in query:
            content = picture(list(map(float, query["BBOX"].split(","))), int(query["WIDTH"]), int(query["HEIGHT"]))
        else:
            text, kind = WMS if url.path == "/wms" else WMTS, "text/xml"
            content = text.replace("ADDRESS", f"http://127.0.0.1:{self.server.server_port}").encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        return self.wfile.write(content)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
