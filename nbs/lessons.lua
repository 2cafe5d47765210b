-- nbdev prints a signature for every exported name, and leaves out the source of `export` cells.
-- We fold that source under its section, and outside the engine show the signatures of public names only.

-- nbdev renders a temporary copy of the notebooks, so we find the repository through its installed package.
local FIND_ROOT = "import soak_nb; print(soak_nb.__path__[0], end='/..')"
local ROOT = pandoc.pipe("python", { "-c", FIND_ROOT }, "")
-- Users get these from a function, and never call their constructors.
local ONLY_RETURNED = " Check Chosen Holdout Metric NestedResult RepeatedLook Result SealedTest Splits "

local function read(path)
  local file = assert(io.open(path))
  local text = file:read("a")
  file:close()
  return text
end

local PACKAGE = read(ROOT .. "/soak_nb/__init__.py")
local PAGE = pandoc.path.make_relative(quarto.doc.input_file, quarto.project.directory)

local function is_shown(name)
  local is_method = name:find(".", 1, true)
  return is_method or PAGE:match("^engine") or PACKAGE:find(" as " .. name .. "\n", 1, true)
end

-- nbdev spells out each type alias, which buries the comments that explain the arguments.
local function without_types(signature)
  return (signature:gsub("[^\n]+", function(line)
    local code, comment = line:match("^([^#]*)(.*)$")
    code = code:gsub("%)%->.*", ")"):gsub("^%):", ")"):gsub("ForwardRef%b()", "T"):gsub("([%w_])%b[]", "%1")
    return code:gsub("([%w_]):[^,=)]*[^,=) ]", "%1"):gsub("^def ", "") .. comment
  end))
end

-- The blocks of one `show_doc` are a rule, a heading, a signature and perhaps a docstring.
local function signatures(blocks)
  local kept, i = pandoc.Blocks({}), 1
  while i <= #blocks do
    local rule, heading, code, after = table.unpack(blocks, i, i + 3)
    if rule.t == "HorizontalRule" and code and heading.t == "Header" and code.t == "CodeBlock" then
      local name = pandoc.utils.stringify(heading)
      local docstring = after and after.t == "Para" and after.content[1].t == "Emph" and { after } or {}
      if not is_shown(name) or ONLY_RETURNED:find(" " .. name .. " ", 1, true) then
        kept:insert(pandoc.Div({}, { id = heading.identifier })) -- links to the name still arrive
      else
        code.text = without_types(code.text)
        kept:extend({ heading, table.unpack(docstring) })
        kept:insert(code)
      end
      i = i + 3 + #docstring
    else
      kept:insert(rule)
      i = i + 1
    end
  end
  return kept
end

-- The exported cells that are not shown, by the number of their section. The introduction is 0.
local function source_by_section()
  local found, section = {}, 0
  for _, cell in ipairs(quarto.json.decode(read(ROOT .. "/nbs/" .. PAGE)).cells) do
    local text = table.concat(cell.source)
    if cell.cell_type == "markdown" then
      section = section + select(2, ("\n" .. text):gsub("\n## ", ""))
    else
      local code = text:match("^#| exporti?\n(.*)")
      if code and not (code:match("^from ") or code:match("^import ")) then
        found[section] = found[section] and found[section] .. "\n\n\n" .. code or code
      end
    end
  end
  return found
end

local function folded(code)
  return code
      and {
        pandoc.RawBlock("html", '<details class="code-fold"><summary>Package source (no need to run it)</summary>'),
        pandoc.CodeBlock(code, { class = "python" }),
        pandoc.RawBlock("html", "</details>"),
      }
    or {}
end

local function with_source(document)
  local source, blocks, section = source_by_section(), pandoc.Blocks({}), 0
  for _, block in ipairs(document.blocks) do
    if block.t == "Header" and block.level == 2 then
      blocks:extend(folded(source[section]))
      section = section + 1
    end
    blocks:insert(block)
  end
  blocks:extend(folded(source[section]))
  document.blocks = blocks
  return document
end

-- styles.css hides the result of an exercise until its answer is opened.
local function answer(cell)
  local code = cell.content[1]
  if code and code.t == "CodeBlock" and code.attributes["code-summary"] == "Answer" then
    cell.classes:insert("answer")
    return cell
  end
end

return { { Blocks = signatures, Div = answer }, { Pandoc = with_source } }
