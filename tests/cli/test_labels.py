"""Labels as users save them."""

import json

import numpy as np
import pytest
from small_models import parse, uniform


def table(head, row, order=list):
    """Saves a line for each sample, with its number as {i}, its class as {c}, its row as {line}."""

    def save(path, classes):
        rows = [
            row.format(i=i, c=c, next=i + 1, far=7 * i % 97, half=i % 20, line="{}")
            for i, c in enumerate(classes)
        ]
        lines = [text.format(line) for line, text in enumerate(order(rows))]
        path.write_text("\n".join([head, *lines]) + "\n")

    return save


LABEL_FORMS = {
    "windows.txt": lambda p, y: p.write_bytes(
        ("\ufeff" + "".join(f"{c}\r\n" for c in y) + "\r\n").encode()
    ),
    "powershell.txt": lambda p, y: p.write_text("".join(f"{c}\r\n" for c in y), "utf-16"),
    "savetxt.txt": np.savetxt,
    "heading.csv": lambda p, y: np.savetxt(p, y, "%d", header="label", comments=""),
    "column.npy": lambda p, y: np.save(p, y[:, None].astype(np.uint8)),
    "one_hot.npy": lambda p, y: np.save(p, np.eye(10)[y]),
    "beside_data.npz": lambda p, y: np.savez(p, x=np.zeros(3), labels=y),
    "pandas.csv": table(",label", "{i},{c}"),
    "pandas_unnamed.csv": table(",0", "{i},{c}"),
    "pandas_split.csv": table(",digit", "{far},{c}"),
    "pandas_printed.txt": table("    label", "{i}     {c}"),
    "r.csv": table('"","x"', '"{next}",{c}'),
    "numbered.tsv": table("", "{i}\t{c}"),
    "extra_columns.csv": table("id,Class ID,width,label", '{i},{c},28,"coat, long"'),
    "notes.csv": table("label,note", '{c},"a ""long"" coat,\n{half},worn"'),
    "confidence.csv": table("", "{c},0.9{i},test"),
    "names_then_numbers.csv": table("label,label_idx", "coat,{c}"),
    "savetxt_header.csv": table("# Saved today\n# label,fold", "{c},{half}"),
    "row_numbers.csv": table("#,label,width", "{next},{c},28"),
    "spreadsheet.csv": table("Test set;;\n;;\nlabel;note;", "{c};;"),
}


@pytest.mark.parametrize("name", LABEL_FORMS)
def test_each_form_of_labels_gives_the_same_score(cimc, digital, few, tmp_path, name):
    LABEL_FORMS[name](tmp_path / name, few.classes)
    result = cimc.json("run", digital.program, "--input", few.data, "--labels", tmp_path / name)
    assert result["top1"] == np.mean(digital.run(few.data)["scores"].argmax(1) == few.classes) > 0.8


@pytest.fixture(scope="module")
def folder(session_cimc, few):
    (folder := session_cimc.path("") / "val").mkdir(parents=True)
    for i, image in enumerate(few.images):
        np.save(folder / f"a {i}.npy", image)
    return folder


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("filename,label", "a {i}.npy,{c}"),
        ("", "a {i}.npy {c}"),
        ("", "{c};val\\a {i}"),
        (",path,label,name,height", '{far},"val/a {i}.npy",{c},coat,28'),
    ],
)
def test_labels_that_name_their_files_may_come_in_any_order(cimc, digital, few, folder, head, row):
    table(head, row, reversed)(labels := cimc.path(".csv"), few.classes)
    named = cimc.json("run", digital.program, "--input", folder, "--labels", labels)
    plain = cimc.json("run", digital.program, "--input", few.data, "--labels", few.labels)
    assert named["top1"] == plain["top1"]


@pytest.fixture(scope="module")
def inputs(session_cimc, few, folder):
    """The same samples, stored in several ways."""

    def saved(arrays):
        root = session_cimc.path("")
        for name, array in arrays:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(root / name, array)
        return root

    return {
        "array": few.data,
        "named": folder,
        "from 0": saved((f"{i}", x) for i, x in enumerate(few.images)),
        "from 10": saved((f"1{i}", x) for i, x in enumerate(few.images)),
        "nested": saved((f"c{i // 20}/im{i % 20}", x) for i, x in enumerate(few.images)),
        "batches": saved((f"b{i}", x) for i, x in enumerate(np.split(few.images, 4))),
    }


@pytest.mark.parametrize(
    ("stored", "save", "warning"),
    [
        ("from 10", table(",id,label", "{line},1{i},{c}", reversed), ""),
        ("from 10", table("label,id", "{c},1{i}", reversed), ""),
        ("from 0", table(",id,label", "{line},{i},{c}", reversed), ""),
        ("from 0", table(",file,label", "{far},{i},{c}", reversed), ""),
        ("named", table("file,label\nother.npy,3", "a {i}.npy,{c}", reversed), ""),
        ("array", table("filename,label", "{i}.png,{c}"), "column 'filename' does not name"),
        ("batches", table("filename,label", "{i}.png,{c}"), "column 'filename' does not name"),
        ("named", table("label,time", "{c},10:00:{i}"), "column 'time' does not name"),
        ("from 0", table(",label", "{far},{c}"), "column 1 does not name"),
        ("from 0", table(",name,label", "{i},n{far},{c}"), "column 'name' does not name"),
        ("array", table("kind,digit", "coat,{c}"), "column 'digit' is taken for the classes"),
    ],
)
def test_a_table_is_read_and_any_doubt_is_named(cimc, digital, few, inputs, stored, save, warning):
    save(labels := cimc.path(".csv"), few.classes)
    run = ["run", digital.program, "--json", "--input"]
    done = cimc.attempt(*run, inputs[stored], "--labels", labels)
    plain = cimc(*run, few.data, "--labels", few.labels)
    assert json.loads(done.stdout)["top1"] == json.loads(plain)["top1"]
    assert warning in done.stderr if warning else done.stderr == ""


@pytest.mark.parametrize(
    ("stored", "save", "words"),
    [
        ("array", table(",index,label", "{line},{i},{c}", reversed), "'index' numbers the rows"),
        ("array", table("label,index", "{c},{i}", reversed), "'index' numbers the rows"),
        ("from 0", table(",id,label", "{i},{line},{c}", reversed), "could each name the files"),
        ("from 0", table(",id,label", "{line},{next},{c}", reversed), "'id' names samples"),
        ("nested", table("file,label", "im{i}.npy,{c}"), "'im0.npy' names both"),
        ("nested", table("file,label", "im{half}.npy,{c}"), "'im0.npy' has a label already"),
        ("named", table("", "b{i}.npy coat {c}"), "such as 'b0.npy coat', but not"),
        ("array", table("x,y,digit", "{half},{half},{c}"), "could each hold the classes"),
        ("array", table("file,digit,width", "a{i},coat,2"), "only column 'width' has whole"),
        ("array", lambda p, y: np.savetxt(p, np.eye(10)[y], "%d", ","), "one-hot"),
        ("array", lambda p, y: np.savetxt(p, y[None], "%d", ","), "on one line"),
    ],
)
def test_an_ambiguous_table_is_refused(cimc, digital, few, inputs, stored, save, words):
    save(labels := cimc.path(".csv"), few.classes)
    run = ["run", digital.program, "--input", inputs[stored], "--labels", labels]
    assert words in cimc.error(*run)


def test_an_archive_of_images_alone_has_no_labels(cimc, digital, few):
    message = cimc.error("run", digital.program, "--input", few.data, "--labels", few.data)
    assert "has no array named 'labels'" in message


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (table("file,label", "b {i}.npy,{c}"), "such as 'b 0.npy', but not"),
        (table("file,label\na 3.npy,1", "a {i}.npy,{c}"), ":6: 'a 3.npy' has a label already"),
        (table("file,label,width", "a {i}.npy,coat,28"), ":2: 'coat' in column 'label' is not"),
        (table("file,label\nb.npy,", "a {i}.npy,{c}"), ":2: there is no class in"),
        (table(",label", "{c},"), ":2: there is no class in column 'label'"),
        (table("", "{i},coat"), "'coat' in column 2 is not a class"),
        (table("file,kind,guess", "a {i}.npy,{c},{c}"), "column 'kind' and column 'guess' could"),
        (table(",label", "{i},{c}", reversed), "column 1 numbers the rows, but they are not in"),
        (table("0", "{c}"), "header=False"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(cimc, digital, few, folder, save, words):
    save(labels := cimc.path(".csv"), few.classes)
    assert words in cimc.error("run", digital.program, "--input", folder, "--labels", labels)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"1\n" * 39, "39 labels, and there are more samples"),
        (b"1\n" * 41, "41 labels for 40 samples"),
        (b"10\n" * 40, "class 10"),
        (b"1\n#N/A\n2\n", ":2: '#N/A' is not a class"),
        (b"1\n2\ncoat\n", ":3: 'coat' is not a class"),
        (b"1\0\0\0", "is not text"),
    ],
)
def test_wrong_labels_are_refused(cimc, digital, few, text, words):
    (labels := cimc.path(".txt")).write_bytes(text)
    assert words in cimc.error("run", digital.program, "--input", few.data, "--labels", labels)


@pytest.mark.parametrize(
    ("classes", "options", "scored"),
    [(4, [], "logits"), (9, [], "features"), (3, [], None), (3, ["--score", "logits"], "logits")],
)
def test_the_output_that_fits_the_labels_is_scored(cimc, classes, options, scored):
    model = parse(
        """g (float[1, 8] x) => (float[1, 32] features, float[1, 4] logits) {
            features = MatMul(x, w)
            logits = MatMul(features, v)
        }""",
        w=uniform(8, 32),
        v=uniform(32, 4),
    )
    data, labels = cimc.file({"x": uniform(36, 8)}), np.arange(36) % classes
    built = cimc.compile(model, data)
    score = ["--input", data, "--labels", cimc.file({"labels": labels}), *options]
    for command in (["run", built.program], ["check", built.source, built.program]):
        if scored:
            assert cimc.json(*command, *score)["scored_output"] == scored
            assert scored in cimc(*command, *score)
        else:
            message = cimc.error(*command, *score)
            assert "'features' [1, 32], 'logits' [1, 4]" in message and "--score" in message
    if scored:
        want = np.mean(built.run(data)[scored].argmax(1) == labels)
        assert cimc.json("run", built.program, *score)["top1"] == want
