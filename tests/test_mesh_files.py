import contextlib
import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CAMERA, box, seeds

from sixdof import Mesh, Pose, SixdofError, read_mesh, render_depth, write_image, write_mesh
from sixdof.formats.obj import parse_obj
from sixdof.formats.ply import encode_ply, parse_ply

CORNERS = [(x, y, z) for x in (-20, 20) for y in (-20, 20) for z in (-20, 20)]
QUADS = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
MIXED = [(0, 1, 3), (0, 3, 2), *QUADS[1:]]
POSE = Pose.from_axis_angle((1, 2, 0.5), 50, (5, 0, 200))
CODES = {
    "float": "f",
    "float32": "f",
    "double": "d",
    "short": "h",
    "uchar": "B",
    "uint8": "B",
    "int": "i",
    "uint32": "I",
}


def ply(encoding, faces=QUADS, kind="float", length="uchar", index="int", end="\n", extras=False):
    header = ["ply", f"format {encoding} 1.0", "comment caf\xe9 end_header", "element vertex 8"]
    header += ["property uchar flag"] * extras + [f"property {kind} {axis}" for axis in "xyz"]
    header += [f"element face {len(faces)}", f"property list {length} {index} vertex_indices"]
    header += ["property list uchar float texcoord", "element edge 1", "property int a"] * extras
    rows = [("B" * extras + CODES[kind] * 3, (10,) * extras + corner) for corner in CORNERS]
    rows += [
        (
            CODES[length] + CODES[index] * len(face) + "Bff" * extras,
            (len(face), *face) + (2, 0.5, 0.5) * extras,
        )
        for face in faces
    ]
    rows += [("i", (3,))] * extras
    head = end.join([*header, "end_header", ""]).encode("latin-1")
    if encoding == "ascii":
        return head + "".join(" ".join(map(str, values)) + end for _, values in rows).encode()
    return head + b"".join(
        struct.pack("<>"["big" in encoding] + code, *values) for code, values in rows
    )


def assert_is_the_cube(mesh):
    np.testing.assert_allclose(
        render_depth(mesh, POSE, CAMERA), render_depth(box(), POSE, CAMERA), rtol=1e-4
    )


@settings(max_examples=150)
@given(
    st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
    st.sampled_from([QUADS, MIXED, MIXED[::-1]]),
    st.sampled_from(["float", "float32", "double", "short"]),
    st.sampled_from(["uchar", "uint8", "int"]),
    st.sampled_from(["int", "uint32", "short"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_every_ply_variant_gives_the_same_cube(encoding, faces, kind, length, index, end, extras):
    assert_is_the_cube(parse_ply(ply(encoding, faces, kind, length, index, end, extras)))


def test_triangle_strips():
    strips = [i for a, b, c, d in QUADS for i in (a, b, d, c, -1)]
    assert_is_the_cube(
        parse_ply(ply("ascii", [strips]).replace(b"element face", b"element tristrips"))
    )


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "STL", "glb"])
def test_files_that_another_library_exports(tmp_path, suffix):
    trimesh.creation.box((40, 40, 40)).export(tmp_path / f"cube.{suffix}", suffix.lower())
    mesh = read_mesh(tmp_path / f"cube.{suffix}")
    assert len(mesh.vertices) == 8
    assert_is_the_cube(mesh)


def test_glb_with_a_material_that_has_no_colour(tmp_path):
    cube = trimesh.creation.box((40, 40, 40))
    cube.visual = trimesh.visual.TextureVisuals(
        material=trimesh.visual.material.PBRMaterial(metallicFactor=0.5)
    )
    cube.export(tmp_path / "cube.glb")
    assert_is_the_cube(read_mesh(tmp_path / "cube.glb"))


def test_text_stl(tmp_path):
    text = trimesh.creation.box((4, 4, 4)).export(file_type="stl_ascii")
    (tmp_path / "cube.stl").write_bytes(
        text.replace("solid", "solid Geh\xe4use", 1).encode("cp1252")
    )
    assert_is_the_cube(read_mesh(tmp_path / "cube.stl", units="cm"))


BINARY_STL = trimesh.creation.box((40, 40, 40)).export(file_type="stl")
TEXT_STL = trimesh.creation.box((40, 40, 40)).export(file_type="stl_ascii").encode()
STL_FORMS = {
    "binary, named like text": b"solid" + BINARY_STL[5:],
    "padded": BINARY_STL + bytes(340),
    "with a line end": BINARY_STL + b"\r\n",
    "capitals and tabs": TEXT_STL.upper().replace(b" ", b"\t"),
    "old mac": TEXT_STL.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + TEXT_STL,
    "named like a vertex": TEXT_STL.replace(b"solid", b"solid vertex 1"),
    "two solids": TEXT_STL.replace(b"endfacet", b"endfacet\nendsolid a\nsolid b", 1),
}


@pytest.mark.parametrize("form", STL_FORMS)
def test_stl_as_programs_save_it(tmp_path, form):
    (tmp_path / "cube.stl").write_bytes(STL_FORMS[form])
    mesh = read_mesh(tmp_path / "cube.stl")
    assert (len(mesh.vertices), len(mesh.faces)) == (8, 12)
    assert_is_the_cube(mesh)


def test_a_mirrored_glb_node_keeps_its_colour_and_faces_outward(tmp_path):
    cube, scene = trimesh.creation.box((40, 40, 40)), trimesh.Scene()
    cube.visual.vertex_colors = (200, 10, 30)
    scene.add_geometry(cube, transform=np.diag([-1.0, 1, 1, 1]))
    scene.export(tmp_path / "cube.glb")
    mesh = read_mesh(tmp_path / "cube.glb")
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(40**3)
    assert mesh.colors.tolist() == [[200, 10, 30]] * 8


def test_glb_is_in_metres_and_follows_its_node_transforms(tmp_path):
    scene = trimesh.Scene()
    for x in (-0.01, 0.01):
        half = trimesh.creation.box((0.02, 0.04, 0.04))
        scene.add_geometry(half, transform=trimesh.transformations.translation_matrix((x, 0, 0)))
    scene.export(tmp_path / "cube.glb")
    assert_is_the_cube(read_mesh(tmp_path / "cube.glb"))


def test_obj_with_bom_slashes_negative_indices_and_continued_lines():
    lines = [f"v {x} {y} {z} # corner" for x, y, z in CORNERS] + ["vn 0 0 1", "usemtl steel"]
    lines += ["f " + " \\\r\n".join(f"{i - 8}//1" for i in quad) for quad in QUADS]
    assert_is_the_cube(parse_obj("\r\n".join(lines).encode("utf-8-sig")))


@pytest.mark.parametrize("first", range(6))
def test_a_concave_face_does_not_spill(first):
    outline = np.roll([(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)], first, axis=0)
    mesh = parse_obj(("".join(f"v {x} 7 {z}\n" for x, z in outline) + "f 1 2 3 4 5 6").encode())
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == pytest.approx(7)


@pytest.mark.parametrize("kind", ["ply", "obj"])
def test_a_texture_beside_the_mesh_gives_vertex_colours(tmp_path, kind):
    corners = [(0, 0, 0.2, 0.5), (9, 0, 0.8, 0.5), (0, 9, 0.2, 0.9)]
    properties = "".join(
        f"property float {name}\n" for name in ("x", "y", "z", "texture_u", "texture_v")
    )
    text = {
        "ply": f"ply\nformat ascii 1.0\ncomment TextureFile a.png\nelement vertex 3\n{properties}"
        "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
        + "".join(f"{x} {y} 0 {u} {v}\n" for x, y, u, v in corners)
        + "3 0 1 2\n",
        "obj": "mtllib a.mtl\nusemtl m\n"
        + "".join(f"v {x} {y} 0\nvt {u} {v}\n" for x, y, u, v in corners)
        + "f 1/1 2/2 3/3\n",
    }[kind]
    (tmp_path / f"a.{kind}").write_text(text)
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd a.png\n")
    assert read_mesh(tmp_path / f"a.{kind}").colors is None
    red, blue = [255, 0, 0], [0, 0, 255]
    write_image(tmp_path / "a.png", np.array([[red] * 5 + [blue] * 5] * 10, np.uint8))
    assert read_mesh(tmp_path / f"a.{kind}").colors.tolist() == [red, blue, red]


def step_cube(unit):
    """A faceted 40-unit cube in STEP."""
    entities = []

    def add(text):
        entities.append(f"#{len(entities) + 1}={text};")
        return f"#{len(entities)}"

    def triple(kind, values):
        return add(f"{kind}('',({','.join(f'{v:.1f}' for v in values)}))")

    points, faces = [triple("CARTESIAN_POINT", corner) for corner in CORNERS], []
    for quad in QUADS:
        a, b, _, d = np.array(CORNERS)[list(quad)] / 40
        axes = triple("DIRECTION", np.cross(b - a, d - a)), triple("DIRECTION", b - a)
        place = add(f"AXIS2_PLACEMENT_3D('',{points[quad[0]]},{axes[0]},{axes[1]})")
        loop = add(f"POLY_LOOP('',({','.join(points[i] for i in quad)}))")
        bound, plane = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add(f"PLANE('',{place})")
        faces.append(add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid = add(f"FACETED_BREP('',{shell})")
    length = add(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.{unit}.,.METRE.))")
    context = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({length}))REPRESENTATION_CONTEXT('',''))"
    )
    shape = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{context})")
    application = add("APPLICATION_CONTEXT('')")
    discipline = add(f"PRODUCT_CONTEXT('',{application},'')")
    product = add(f"PRODUCT('cube','cube','',({discipline}))")
    formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    stage = add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{application},'design')")
    definition = add(f"PRODUCT_DEFINITION('design','',{formation},{stage})")
    described = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({described},{shape})")
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
    header += "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return "\n".join(
        ["ISO-10303-21;HEADER;", header, "ENDSEC;DATA;", *entities, "ENDSEC;END-ISO-10303-21;\n"]
    )


@pytest.mark.parametrize(("unit", "side"), [("MILLI", 40), ("CENTI", 400)])
def test_step_files_give_their_own_unit(tmp_path, unit, side):
    pytest.importorskip("cascadio", reason="needs the extra 'step'")
    (tmp_path / "cube.step").write_text(step_cube(unit))
    np.testing.assert_allclose(
        np.ptp(read_mesh(tmp_path / "cube.step").bounds, axis=0), side, rtol=1e-5
    )


def test_a_damaged_step_file_neither_crashes_nor_prints_nor_loses_a_face(tmp_path, capfd):
    pytest.importorskip("cascadio", reason="needs the extra 'step'")
    for old, new in [("POLY_LOOP('',(#1,", "POLY_LOOP('',(#999,"), ("#14=", "#999=")]:
        (tmp_path / "cube.step").write_text(step_cube("MILLI").replace(old, new))
        with pytest.raises(SixdofError, match=r"cube\.step: .*damaged"):
            read_mesh(tmp_path / "cube.step")
    assert capfd.readouterr() == ("", "")


@given(seeds, st.booleans())
def test_writing_loses_nothing(random, single):
    vertices = random.normal(0, 100, (9, 3)).astype(np.float32 if single else np.float64)
    mesh = Mesh(vertices, random.integers(0, 9, (5, 3)), random.integers(0, 256, (9, 3), np.uint8))
    again = parse_ply(encode_ply(mesh))
    for name in ("vertices", "faces", "colors"):
        np.testing.assert_array_equal(getattr(again, name), getattr(mesh, name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ply", b"", "empty"),
        ("a.ply", b"version https://git-lfs", "no PLY header"),
        ("a.ply", ply("binary_little_endian")[:-3], "cut short"),
        ("a.ply", ply("ascii")[:-6], "cut short"),
        ("a.ply", ply("ascii").replace(b"face 6", b"face 5"), "more data"),
        ("a.ply", ply("ascii").replace(b"vertex 8", b"vertex 1000000000"), "1,000,000,000 vertex"),
        ("a.ply", ply("ascii").replace(b"20 20 20", b"20 x 20"), "line 14: 'x'"),
        ("a.ply", ply("ascii").replace(b"\n20 20 20", b"\n20 nan 20"), r"vertex\[7\] holds nan"),
        ("a.ply", ply("ascii", [(0, 1, 9)]), "8 vertices"),
        ("a.ply", ply("ascii", []), "point cloud"),
        ("a.obj", b"v 0 0 0\nv 1e-300 0 0\nv 0 1e-300 0\nf 1 2 3", "same point"),
        ("a.obj", b"v 0 0 0\nv 1 0\n", "line 2"),
        ("a.stl", trimesh.creation.box().export(file_type="stl")[:-9], "cut short"),
        ("a.stl", TEXT_STL + b"\n" + TEXT_STL[:900], "cut short"),
        ("a.stl", TEXT_STL.replace(b".", b","), "decimal points"),
        ("a.glb", b"glTF" + bytes(40), "GLB"),
        ("a.fbx", b"x", "not a mesh format"),
    ],
)
def test_damaged_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SixdofError, match=f"{name}: .*{message}"):
        read_mesh(tmp_path / name)


@settings(max_examples=300)
@given(seeds, st.sampled_from(["ascii", "binary_big_endian"]), st.sampled_from([QUADS, MIXED]))
def test_mutated_ply_gives_a_valid_mesh_or_a_clear_error(random, encoding, faces):
    content = bytearray(ply(encoding, faces, length="int", extras=True))
    for place in random.integers(0, len(content), 2):
        content[place] = random.choice([*b"-9. \n", 0, 127, 255])
    with contextlib.suppress(SixdofError):
        mesh = parse_ply(bytes(content))
        assert np.isfinite(mesh.vertices[mesh.faces]).all()


def test_only_ply_is_written(tmp_path):
    with pytest.raises(SixdofError, match="PLY"):
        write_mesh(tmp_path / "a.stl", box())
